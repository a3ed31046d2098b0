//! ResourceRegistry.

use flotilla_api::search::ResourceRegistry;
use lifted::field::{Error, ErrorList};

use super::{Rules, spec_path};
use crate::advice::Advice;

impl Rules for ResourceRegistry {
    const HAS_DEFAULTS: bool = false;

    fn validate(&self) -> ErrorList {
        let mut faults = ErrorList::new();
        for (index, selector) in self.spec.resource_selectors.iter().enumerate() {
            let fields = [("apiVersion", &selector.api_version), ("kind", &selector.kind)];
            for (field, _) in fields.into_iter().filter(|(_, value)| value.is_empty()) {
                faults.push(Error::required(
                    spec_path("resourceSelectors").index(index).child(field),
                    "",
                ));
            }
        }
        faults
    }

    fn advise(&self, advice: &mut Advice<'_>) {
        advice.affinity(&self.spec.target_cluster, &spec_path("targetCluster"));
        for (index, selector) in self.spec.resource_selectors.iter().enumerate() {
            let path = spec_path("resourceSelectors").index(index);
            advice.kind(&selector.api_version, &selector.kind, &path);
        }
        if self.spec.backend_store.is_some() {
            advice.warn(spec_path("backendStore"), "is ignored; every search asks the members");
        }
    }
}
