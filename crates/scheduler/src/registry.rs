//! The plugins that a configuration can name.

use std::{collections::BTreeMap, sync::Arc};

use crate::{FilterPlugin, Profile, ScorePlugin, plugins};

/// Plugins by name. The default has all the [built-in ones](plugins).
#[derive(Debug, Clone)]
pub struct Registry {
    pub(crate) filters: BTreeMap<&'static str, Arc<dyn FilterPlugin>>,
    pub(crate) scorers: BTreeMap<&'static str, Arc<dyn ScorePlugin>>,
}

impl Default for Registry {
    fn default() -> Self {
        let Profile { filters, scorers, .. } = Profile::default();
        let defaults = Self {
            filters: filters.into_iter().map(|plugin| (plugin.name(), plugin)).collect(),
            scorers: scorers.into_iter().map(|(plugin, _)| (plugin.name(), plugin)).collect(),
        };
        defaults
            .with_filter(plugins::NoOp)
            .with_scorer(plugins::LeastAllocated)
            .with_scorer(plugins::MostAllocated)
    }
}

impl Registry {
    /// Adds a filter, in place of any of the same name.
    #[must_use]
    pub fn with_filter(mut self, plugin: impl FilterPlugin + 'static) -> Self {
        self.filters.insert(plugin.name(), Arc::new(plugin));
        self
    }

    /// Adds a scorer, in place of any of the same name.
    #[must_use]
    pub fn with_scorer(mut self, plugin: impl ScorePlugin + 'static) -> Self {
        self.scorers.insert(plugin.name(), Arc::new(plugin));
        self
    }
}
