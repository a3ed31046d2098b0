//! One index of a mirror.

use std::{collections::BTreeSet, ops::Bound, sync::Arc};

use crate::ObjectKey;

/// A value and a key that is found under it. With no key, a bound that comes before all such rows.
type Row = (Box<str>, Option<Arc<ObjectKey>>);

/// Most values have one key, so a set for each would take several times the memory.
#[derive(Default)]
pub(super) struct Table(BTreeSet<Row>);

impl Table {
    pub(super) fn replace(&mut self, key: &Arc<ObjectKey>, old: Vec<String>, new: Vec<String>) {
        if old != new {
            let row = |value: String| (value.as_str().into(), Some(key.clone()));
            for value in old {
                self.0.remove(&row(value));
            }
            self.0.extend(new.into_iter().map(row));
        }
    }

    /// The keys under a value, in order.
    pub(super) fn keys<'a>(&'a self, value: &'a str) -> impl Iterator<Item = &'a ObjectKey> {
        (self.from(value).take_while(move |(own, _)| **own == *value))
            .filter_map(|(_, key)| key.as_deref())
    }

    /// The distinct values, in order. It takes one search for each, however many keys they have.
    pub(super) fn values(&self) -> impl Iterator<Item = &str> {
        let first_from = |start: &str| self.from(start).next().map(|(value, _)| &**value);
        std::iter::successors(first_from(""), move |value| first_from(&format!("{value}\0")))
    }

    fn from(&self, value: &str) -> impl Iterator<Item = &Row> + use<'_> {
        self.0.range((Bound::Included((value.into(), None)), Bound::Unbounded))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_begin_alike_stay_apart() {
        let mut table = Table::default();
        for (name, value) in [("x", "a"), ("y", "ab"), ("w", "a"), ("z", "")] {
            table.replace(&Arc::new(ObjectKey::global(name)), Vec::new(), vec![value.into()]);
        }
        assert_eq!(table.keys("a").map(|key| &key.name).collect::<Vec<_>>(), ["w", "x"]);
        assert_eq!(table.values().collect::<Vec<_>>(), ["", "a", "ab"]);
    }
}
