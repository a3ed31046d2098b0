//! A run's results, as they are stored.

use std::{fmt, fs, path::Path};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{metrics::Writes, numbers::short};

pub const SECONDS: &str = "seconds";
pub const CPU: &str = "CPU s";
pub const PEAK_RSS: &str = "peak RSS MiB";

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub label: String,
    pub case: String,
    pub n: u32,
    pub phases: Vec<Phase>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Phase {
    pub name: String,
    /// In the order that they are shown.
    pub figures: Vec<Figure>,
    /// Without the writes that the generator makes as a user.
    pub hub_writes: Writes,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rss_mib_by_minute: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    pub name: String,
    pub value: f64,
}

impl Report {
    pub fn load(file: &Path) -> Result<Self> {
        let text =
            fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{} is not a report of flotilla-load", file.display()))
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        fs::write(file, serde_json::to_string_pretty(self)? + "\n")
            .with_context(|| format!("cannot write {}", file.display()))
    }
}

impl Phase {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.figures.iter().find(|figure| figure.name == name).map(|figure| figure.value)
    }

    /// Adds or replaces a figure. `None` changes nothing.
    pub fn set(&mut self, name: &str, value: impl Into<Option<f64>>) {
        let Some(value) = value.into() else { return };
        match self.figures.iter_mut().find(|figure| figure.name == name) {
            Some(figure) => figure.value = value,
            None => self.figures.push(Figure { name: name.to_owned(), value }),
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figures = self.figures.iter().map(|one| format!("{} {}", one.name, short(one.value)));
        write!(formatter, "{}: {}", self.name, figures.collect::<Vec<_>>().join(", "))
    }
}
