//! `charts/flotilla`.

mod installing;
mod monitoring;
mod pods;
mod rendering;

const CHART: &str = "charts/flotilla";
