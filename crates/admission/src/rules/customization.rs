//! ResourceInterpreterCustomization.

use flotilla_api::{Metadata, config::ResourceInterpreterCustomization};
use flotilla_interpreter::{Operation, ScriptFault, check_script};
use lifted::field::{Error, ErrorList, ErrorType};

use super::{Rules, spec_path};
use crate::{Fleet, advice::Advice};

const DEPENDENCIES: &str = "dependencyInterpretation";

impl Rules for ResourceInterpreterCustomization {
    const HAS_DEFAULTS: bool = false;

    fn validate(&self) -> ErrorList {
        let faults = scripts(self).filter_map(|(field, script)| {
            let path = spec_path("customizations").child(field).child("luaScript");
            let fault = check_script(script).err()?;
            let type_ = match fault {
                ScriptFault::TooLong => ErrorType::TooLong,
                ScriptFault::Syntax(_) => ErrorType::Invalid,
            };
            Some(Error::new(path, type_, fault.to_string()))
        });
        faults.collect()
    }

    fn conflicts(&self, fleet: &dyn Fleet) -> ErrorList {
        let mut faults = ErrorList::new();
        let target = &self.spec.target;
        for other in fleet.customizations().unwrap_or_default() {
            let name = other.metadata.name();
            if name == self.metadata.name() || other.spec.target != *target {
                continue;
            }
            // Several lists of dependencies add up. Any other question has one answer.
            for (field, _) in scripts(self).filter(|(field, _)| *field != DEPENDENCIES) {
                if scripts(&other).any(|(taken, _)| taken == field) {
                    let detail = format!(
                        "the customization {name:?} already has this script for {:?} in {:?}",
                        target.kind, target.api_version
                    );
                    let path = spec_path("customizations").child(field);
                    faults.push(Error::forbidden(path, detail));
                }
            }
        }
        faults
    }

    fn advise(&self, advice: &mut Advice<'_>) {
        let target = &self.spec.target;
        advice.kind(&target.api_version, &target.kind, &spec_path("target"));
    }
}

/// The field and source of each script that is not empty.
fn scripts(object: &ResourceInterpreterCustomization) -> impl Iterator<Item = (&str, &str)> {
    Operation::ALL.into_iter().filter_map(|operation| operation.script(&object.spec.customizations))
}
