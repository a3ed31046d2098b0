//! `require("kube")`: Kubernetes' arithmetic, for scripts.

use k8s_openapi::api::core::v1::PodSpec;
use lifted::quantity::Quantity;
use mlua::{Error, Lua, Table, Value as LuaValue};
use serde_json::json;

use super::convert::{to_json, to_lua};
use crate::builtin::{dependencies, workload};

/// No quantity needs more, and parsing cannot be interrupted.
const MAX_QUANTITY_BYTES: usize = 256;
const MAX_NAME_BYTES: usize = 253;

pub(super) fn library(lua: &Lua) -> mlua::Result<Table> {
    let kube = lua.create_table()?;
    // The prelude extends this to any number of amounts.
    let add = |_: &Lua, (a, b)| Ok((quantity(a)? + quantity(b)?).to_string());
    kube.set("resourceAdd", lua.create_function(add)?)?;
    kube.set(
        "getResourceQuantity",
        lua.create_function(|_, amount| as_number(quantity(amount)?))?,
    )?;
    let requirements = |lua: &Lua, template: Table| {
        let workload = workload::of_pod(0, pod(template)?).map_err(Error::runtime)?;
        to_lua(lua, &json!(workload.requirements))
    };
    kube.set("accuratePodRequirements", lua.create_function(requirements)?)?;
    let dependencies = |lua: &Lua, (template, namespace): (Table, Option<String>)| {
        let namespace = namespace.as_deref().unwrap_or("default");
        // Each dependency gets a copy, outside Lua's memory limit.
        if namespace.len() > MAX_NAME_BYTES {
            return Err(Error::runtime("the namespace is too long"));
        }
        let found = dependencies::of_pod(&pod(template)?, Some(namespace));
        if found.is_empty() { Ok(LuaValue::Nil) } else { to_lua(lua, &json!(found)) }
    };
    kube.set("getPodDependencies", lua.create_function(dependencies)?)?;
    Ok(kube)
}

fn pod(template: Table) -> mlua::Result<PodSpec> {
    let template = to_json(&LuaValue::Table(template), &[]).map_err(Error::runtime)?;
    workload::pod_at(&template, "/spec").map_err(Error::runtime)
}

fn quantity(amount: Option<String>) -> mlua::Result<Quantity> {
    match amount {
        None => Ok(Quantity::from(0)),
        Some(text) if text.len() > MAX_QUANTITY_BYTES => {
            Err(Error::runtime("the quantity is too long"))
        }
        Some(text) => text.parse().map_err(|error| Error::runtime(format!("{text:?}: {error}"))),
    }
}

#[allow(clippy::cast_precision_loss)] // Lua has only floats.
fn as_number(amount: Quantity) -> mlua::Result<f64> {
    if amount.is_negative() {
        Err(Error::runtime("the quantity is negative"))
    } else if amount.is_integer() {
        Ok(amount.value() as f64)
    } else {
        // Through its text, since a quantity may be finer than a thousandth.
        let text = amount.with_format(lifted::quantity::Format::DecimalExponent).to_string();
        text.parse().map_err(Error::runtime)
    }
}
