//! Between JSON and Lua, which has one type of number, one of table, and no null.

use mlua::{Lua, Table, Value as LuaValue};
use serde_json::{Map, Number, Value};

use crate::budget::Budget;

/// A null is left out, of a list too.
pub(super) fn to_lua(lua: &Lua, value: &Value) -> mlua::Result<LuaValue> {
    Ok(match value {
        Value::Null => LuaValue::Nil,
        Value::Bool(flag) => LuaValue::Boolean(*flag),
        Value::Number(number) => LuaValue::Number(number.as_f64().unwrap_or_default()),
        Value::String(text) => LuaValue::String(lua.create_string(text)?),
        Value::Array(items) => {
            let table = lua.create_table_with_capacity(items.len(), 0)?;
            for item in items.iter().filter(|item| !item.is_null()) {
                table.raw_push(to_lua(lua, item)?)?;
            }
            LuaValue::Table(table)
        }
        Value::Object(fields) => {
            let table = lua.create_table_with_capacity(0, fields.len())?;
            for (name, value) in fields {
                table.raw_set(name.as_str(), to_lua(lua, value)?)?;
            }
            LuaValue::Table(table)
        }
    })
}

/// An empty table becomes the empty map or list that one of `shapes` has at the same path, list
/// positions aside. Failing that it is left out, or is a map if it is the whole value.
///
/// No error quotes the value.
pub(super) fn to_json(value: &LuaValue, shapes: &[&Value]) -> Result<Value, String> {
    let converted = convert(value, shapes, 0, &mut Budget::default())?;
    Ok(converted.unwrap_or_else(|| Map::new().into()))
}

fn convert(
    value: &LuaValue,
    shapes: &[&Value],
    depth: usize,
    budget: &mut Budget,
) -> Result<Option<Value>, String> {
    budget.spend(0, depth)?;
    Ok(Some(match value {
        LuaValue::Nil => Value::Null,
        LuaValue::Boolean(flag) => Value::Bool(*flag),
        #[allow(clippy::cast_precision_loss)] // It was a float inside Lua.
        LuaValue::Integer(whole) => number(*whole as f64, shapes)?,
        LuaValue::Number(float) => number(*float, shapes)?,
        LuaValue::String(text) => {
            budget.spend(text.as_bytes().len(), depth)?;
            text.to_string_lossy().into()
        }
        LuaValue::Table(table) => return convert_table(table, shapes, depth + 1, budget),
        other => return Err(format!("its result holds a {}", other.type_name())),
    }))
}

fn convert_table(
    table: &Table,
    shapes: &[&Value],
    depth: usize,
    budget: &mut Budget,
) -> Result<Option<Value>, String> {
    let (mut fields, mut items, mut is_empty) = (Map::new(), Vec::new(), true);
    let item_shapes: Vec<&Value> =
        shapes.iter().filter_map(|shape| shape.as_array()).flatten().collect();
    for pair in table.pairs::<LuaValue, LuaValue>() {
        let (key, value) = pair.map_err(|_| "its result cannot be read")?;
        is_empty = false;
        match key {
            LuaValue::String(name) => {
                budget.spend(name.as_bytes().len() + shapes.len(), depth)?;
                let name = name.to_string_lossy();
                let shapes: Vec<&Value> =
                    shapes.iter().filter_map(|shape| shape.get(&name)).collect();
                fields.extend(convert(&value, &shapes, depth, budget)?.map(|value| (name, value)));
            }
            LuaValue::Integer(index) => {
                items.push((index, convert(&value, &item_shapes, depth, budget)?));
            }
            other => return Err(format!("its result has a {} as a key", other.type_name())),
        }
    }
    if is_empty {
        let like = |test: fn(&Value) -> bool| shapes.iter().copied().find(|shape| test(shape));
        let map = like(|shape| {
            shape.as_object().is_some_and(|fields| fields.values().all(Value::is_null))
        });
        let list = || like(|shape| shape.as_array().is_some_and(Vec::is_empty));
        return Ok(map.map(|_| Map::new().into()).or_else(|| list().cloned()));
    }
    if items.is_empty() {
        return Ok(Some(fields.into()));
    }
    items.sort_by_key(|(index, _)| *index);
    if !fields.is_empty() || (1..).zip(&items).any(|(expected, (index, _))| *index != expected) {
        return Err("its result has a list with gaps or with named fields".to_owned());
    }
    Ok(Some(items.into_iter().filter_map(|(_, item)| item).collect()))
}

/// A whole number is an integer. One too long for a float gets its digits back from `shapes`.
#[allow(clippy::cast_possible_truncation, clippy::float_cmp)]
fn number(float: f64, shapes: &[&Value]) -> Result<Value, String> {
    const EXACT: f64 = 9_007_199_254_740_992.0;
    if float.abs() >= EXACT
        && let Some(original) = shapes.iter().find(|shape| shape.as_f64() == Some(float))
    {
        Ok(Value::clone(original))
    } else if float.fract() == 0.0 && float.abs() < EXACT * 1024.0 {
        Ok((float as i64).into())
    } else {
        Number::from_f64(float)
            .map(Value::Number)
            .ok_or_else(|| "its result holds an infinity or a NaN".to_owned())
    }
}
