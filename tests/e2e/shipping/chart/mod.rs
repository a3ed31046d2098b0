//! `charts/flotilla`.

mod installing;
mod pods;
mod rendering;

const CHART: &str = "charts/flotilla";
