//! When a cluster's NoExecute taints evict a workload.

use flotilla_api::{cluster::Cluster, keys};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use lifted::taints::{NO_EXECUTE, tolerates};

use super::{later, seconds};
use crate::Binding;

/// The end of a workload's welcome on a cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expiry<'a> {
    /// When.
    pub at: Timestamp,
    /// The taint that ends it.
    pub taint: &'a Taint,
}

/// The first of a cluster's taints to evict a binding, unless it tolerates them all for ever. As
/// for pods, the first toleration that matches a taint decides.
pub fn expiry<'a>(binding: &Binding, cluster: &'a Cluster) -> Option<Expiry<'a>> {
    let tolerations = &binding.spec.placement.as_ref()?.cluster_tolerations;
    let evicting = cluster.spec.taints.iter().filter(|taint| taint.effect == NO_EXECUTE);
    let expiries = evicting.filter_map(|taint| {
        let at = match tolerations.iter().find(|toleration| tolerates(toleration, taint)) {
            Some(toleration) => {
                later(taint.time_added.as_ref()?.0, seconds(toleration.toleration_seconds?))
            }
            None => Timestamp::MIN,
        };
        Some(Expiry { at, taint })
    });
    // A drain asks for less than any other taint.
    expiries.min_by_key(|expiry| (expiry.at, expiry.taint.key == keys::DRAIN_TAINT))
}
