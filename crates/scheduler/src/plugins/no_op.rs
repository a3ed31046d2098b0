//! The example plugin.

use flotilla_api::cluster::Cluster;

use crate::{Context, FilterPlugin, Rejection};

/// Accepts every cluster. It is the example of a plugin: one of your own has the same shape, and
/// goes into the [`Registry`](crate::Registry), where a configuration can name it.
///
/// ```
/// use flotilla_api::cluster::Cluster;
/// use flotilla_scheduler::{Context, FilterPlugin, Registry, Rejection, Schedulers};
///
/// #[derive(Debug)]
/// struct Mine;
///
/// impl FilterPlugin for Mine {
///     fn name(&self) -> &'static str {
///         "Mine"
///     }
///
///     fn filter(&self, _: &Context<'_>, _: &Cluster) -> Result<(), Rejection> {
///         Ok(())
///     }
/// }
///
/// let configuration = serde_json::json!({
///     "apiVersion": "flotilla.dev/v1alpha1",
///     "kind": "SchedulerConfiguration",
///     "profiles": [{"filters": ["*", "Mine"]}],
/// });
/// assert!(Schedulers::configure(&configuration, &Registry::default()).is_err());
/// assert!(Schedulers::configure(&configuration, &Registry::default().with_filter(Mine)).is_ok());
/// ```
#[derive(Debug, Clone, Copy)]
pub struct NoOp;

impl FilterPlugin for NoOp {
    fn name(&self) -> &'static str {
        "NoOp"
    }

    fn filter(&self, _: &Context<'_>, _: &Cluster) -> Result<(), Rejection> {
        Ok(())
    }
}
