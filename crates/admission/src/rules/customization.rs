//! ResourceInterpreterCustomization.

use flotilla_api::{Metadata, config::ResourceInterpreterCustomization};
use lifted::field::{Error, ErrorList, ErrorType};
use mlua::{Lua, LuaOptions, StdLib, chunk::ChunkMode};

use super::{Rules, spec_path};
use crate::{Fleet, advice::Advice};

const DEPENDENCIES: &str = "dependencyInterpretation";
/// Compiling cannot be interrupted, and is quadratic in a chain of `or` or `elseif`.
const MAX_SCRIPT_KIB: usize = 64;
/// Far more than the largest script compiles to.
const COMPILER_MEMORY_BYTES: usize = 64 << 20;

impl Rules for ResourceInterpreterCustomization {
    const HAS_DEFAULTS: bool = false;

    fn validate(&self) -> ErrorList {
        let faults = scripts(self).filter_map(|(field, script)| {
            let path = spec_path("customizations").child(field).child("luaScript");
            if script.len() > MAX_SCRIPT_KIB << 10 {
                let detail = format!("may be at most {MAX_SCRIPT_KIB} KiB long");
                return Some(Error::new(path, ErrorType::TooLong, detail));
            }
            let reason = match compile(script).err()? {
                mlua::Error::SyntaxError { message, .. } => message,
                other => other.to_string(),
            };
            let reason = reason.replace(char::is_control, " ");
            let detail = format!("does not compile: {reason:.200}");
            Some(Error::new(path, ErrorType::Invalid, detail))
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
    let rules = &object.spec.customizations;
    let fields = [
        ("retention", &rules.retention),
        ("replicaResource", &rules.replica_resource),
        ("componentResource", &rules.component_resource),
        ("replicaRevision", &rules.replica_revision),
        ("statusReflection", &rules.status_reflection),
        ("statusAggregation", &rules.status_aggregation),
        ("healthInterpretation", &rules.health_interpretation),
        (DEPENDENCIES, &rules.dependency_interpretation),
    ];
    (fields.into_iter())
        .filter_map(|(field, script)| Some((field, script.as_ref()?.lua_script.as_str())))
        .filter(|(_, source)| !source.is_empty())
}

/// Compiles source text, never bytecode, and runs none of it.
fn compile(script: &str) -> mlua::Result<()> {
    let lua = Lua::new_with(StdLib::NONE, LuaOptions::default())?;
    lua.set_memory_limit(COMPILER_MEMORY_BYTES)?;
    let chunk = lua.load(script).set_name("=script");
    chunk.set_mode(ChunkMode::Text).into_function().map(drop)
}
