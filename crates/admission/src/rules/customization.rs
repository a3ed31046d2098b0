//! ResourceInterpreterCustomization.

use flotilla_api::config::ResourceInterpreterCustomization;
use lifted::field::{Error, ErrorList, ErrorType};
use mlua::{Lua, LuaOptions, StdLib, chunk::ChunkMode};

use super::{Rules, spec_path};
use crate::advice::Advice;

/// Several times what the largest script that an object can hold compiles to.
const COMPILER_MEMORY_BYTES: usize = 64 << 20;

impl Rules for ResourceInterpreterCustomization {
    const HAS_DEFAULTS: bool = false;

    fn validate(&self) -> ErrorList {
        let rules = &self.spec.customizations;
        let scripts = [
            ("retention", &rules.retention),
            ("replicaResource", &rules.replica_resource),
            ("componentResource", &rules.component_resource),
            ("replicaRevision", &rules.replica_revision),
            ("statusReflection", &rules.status_reflection),
            ("statusAggregation", &rules.status_aggregation),
            ("healthInterpretation", &rules.health_interpretation),
            ("dependencyInterpretation", &rules.dependency_interpretation),
        ];
        let faults = scripts.into_iter().filter_map(|(field, script)| {
            let reason = match compile(&script.as_ref()?.lua_script).err()? {
                mlua::Error::SyntaxError { message, .. } => message,
                other => other.to_string(),
            };
            let path = spec_path("customizations").child(field).child("luaScript");
            let reason = reason.replace(char::is_control, " ");
            let detail = format!("does not compile: {reason:.200}");
            Some(Error::new(path, ErrorType::Invalid, detail))
        });
        faults.collect()
    }

    fn advise(&self, advice: &mut Advice<'_>) {
        let target = &self.spec.target;
        advice.kind(&target.api_version, &target.kind, &spec_path("target"));
    }
}

/// Compiles source text, never bytecode, and runs none of it.
fn compile(script: &str) -> mlua::Result<()> {
    let lua = Lua::new_with(StdLib::NONE, LuaOptions::default())?;
    lua.set_memory_limit(COMPILER_MEMORY_BYTES)?;
    let chunk = lua.load(script).set_name("=script");
    chunk.set_mode(ChunkMode::Text).into_function().map(drop)
}
