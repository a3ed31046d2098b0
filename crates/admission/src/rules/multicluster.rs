//! ServiceExport and ServiceImport.

use std::collections::HashSet;

use flotilla_api::{
    multicluster::{ServiceExport, ServiceImport, ServiceImportSpec, ServiceImportType},
    names::derived_service,
};
use lifted::{
    field::{Error, ErrorList, Path},
    names::{dns_1035_label, dns_label},
};

use super::{NameRule, Rules, name_fault, port_fault, spec_path, text};
use crate::advice::Advice;

const PROTOCOLS: [&str; 3] = ["SCTP", "TCP", "UDP"];

impl Rules for ServiceExport {
    const HAS_DEFAULTS: bool = false;
    /// It is named after its Service.
    const NAME_RULE: NameRule = dns_1035_label;

    fn validate(&self) -> ErrorList {
        ErrorList::new()
    }
}

impl Rules for ServiceImport {
    const HAS_DEFAULTS: bool = false;
    const NAME_RULE: NameRule = dns_1035_label;

    /// What the API server would otherwise refuse later, in the derived Service.
    fn validate(&self) -> ErrorList {
        let mut faults = self.spec.as_ref().map(port_faults).unwrap_or_default();
        let name = text(self.metadata.name.as_ref());
        if dns_1035_label(name).is_ok() && dns_1035_label(&derived_service(name)).is_err() {
            let detail =
                format!("is too long for its Service to be named {}", derived_service("…"));
            faults.push(Error::invalid(Path::new("metadata").child("name"), name, detail));
        }
        faults
    }

    fn advise(&self, advice: &mut Advice<'_>) {
        match &self.spec {
            None => advice.warn(Path::new("spec"), "is missing, so no Service is derived"),
            Some(spec) if !spec.ips.is_empty() => {
                advice.warn(spec_path("ips"), "is ignored: each cluster assigns its own address");
            }
            Some(_) => {}
        }
    }
}

fn port_faults(spec: &ServiceImportSpec) -> ErrorList {
    let mut faults = ErrorList::new();
    if spec.ports.is_empty() && spec.type_ != ServiceImportType::Headless {
        faults.push(Error::required(spec_path("ports"), "only a Headless import may have none"));
    }
    let mut names = HashSet::new();
    for (index, port) in spec.ports.iter().enumerate() {
        let (path, name) = (spec_path("ports").index(index), text(port.name.as_ref()));
        if name.is_empty() && spec.ports.len() > 1 {
            faults.push(Error::required(path.child("name"), "each of several ports needs one"));
        } else if !names.insert(name) {
            faults.push(Error::duplicate(path.child("name"), name));
        } else if !name.is_empty() {
            faults.extend(name_fault(dns_label, name, path.child("name")));
        }
        faults.extend(port_fault(port.port, path.child("port")));
        let protocol = text(port.protocol.as_ref());
        if !protocol.is_empty() && !PROTOCOLS.contains(&protocol) {
            faults.push(Error::not_supported(path.child("protocol"), protocol, &PROTOCOLS));
        }
    }
    faults
}
