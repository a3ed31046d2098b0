//! Places in a JSON tree.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Field(String),
    Item(usize),
}

impl Step {
    pub(super) fn of<'a>(&self, value: &'a Value) -> &'a Value {
        match self {
            Self::Field(name) => &value[name],
            Self::Item(index) => &value[index],
        }
    }
}

pub(super) fn get_mut<'a>(value: &'a mut Value, steps: &[Step]) -> Option<&'a mut Value> {
    steps.iter().try_fold(value, |value, step| match step {
        Step::Field(name) => value.get_mut(name),
        Step::Item(index) => value.get_mut(index),
    })
}

pub(super) fn remove_all(value: &mut Value, mut places: Vec<&[Step]>) {
    // Last first, so that no removal moves an item that is yet to go.
    places.sort_unstable();
    for (last, parent) in places.into_iter().rev().filter_map(<[Step]>::split_last) {
        match (get_mut(value, parent), last) {
            (Some(Value::Object(fields)), Step::Field(name)) => drop(fields.remove(name)),
            (Some(Value::Array(items)), Step::Item(index)) if *index < items.len() => {
                items.remove(*index);
            }
            _ => {}
        }
    }
}
