//! Prints a document as compact JSON with sorted keys, while it is being read.
//!
//! An API server sorts the keys of a custom resource, so a Work's manifest needs no tree. One is
//! built only for an object whose keys turn out to be in another order.

use std::{fmt, ops::Range};

use serde::{
    Deserializer, Serialize,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

use super::parse_own;

pub(super) fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let mut text = Vec::with_capacity(1024);
    Printer(&mut text).deserialize(deserializer)?;
    String::from_utf8(text).map_err(Error::custom)
}

/// Appends one value.
struct Printer<'a>(&'a mut Vec<u8>);

/// Appends one key, and gives where it stands between its quotes.
struct KeyPrinter<'a>(&'a mut Vec<u8>);

impl Printer<'_> {
    fn print<E: Error>(self, value: &(impl Serialize + ?Sized)) -> Result<(), E> {
        serde_json::to_writer(self.0, value).map_err(E::custom)
    }

    /// Every item is followed by a comma, which the last one gives up.
    fn close(&mut self, bracket: u8) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
    }

    /// Prints anew the object that begins at `start`, with the members that are yet to be read.
    fn sort<'de, A: MapAccess<'de>>(mut self, start: usize, mut rest: A) -> Result<(), A::Error> {
        self.close(b'}');
        let mut object = parse_own(serde_json::Deserializer::from_slice(&self.0[start..]));
        while let Some((key, value)) = rest.next_entry::<String, Value>()? {
            object.as_object_mut().map(|members| members.insert(key, value));
        }
        self.0.truncate(start);
        self.print(&object)
    }
}

impl<'de> DeserializeSeed<'de> for Printer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Printer<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.print(&())
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.print(&())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.deserialize(deserializer)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.print(&value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.print(&value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.print(&value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.print(&value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.print(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while items.next_element_seed(Printer(self.0))?.is_some() {
            self.0.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        let (start, mut previous) = (self.0.len(), None);
        self.0.push(b'{');
        while let Some(key) = members.next_key_seed(KeyPrinter(self.0))? {
            self.0.push(b':');
            members.next_value_seed(Printer(self.0))?;
            self.0.push(b',');
            let (own, before) = (&self.0[key.clone()], previous.replace(key));
            // An escape does not sort as its character does.
            if own.contains(&b'\\') || before.is_some_and(|before| self.0[before] >= *own) {
                return self.sort(start, members);
            }
        }
        self.close(b'}');
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for KeyPrinter<'_> {
    type Value = Range<usize>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyPrinter<'_> {
    type Value = Range<usize>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<Self::Value, E> {
        // serde_json would take the object for a message of its own, and not read it back.
        if key.starts_with("$serde_json::private::") {
            return Err(E::custom(format_args!("the key {key} is reserved")));
        }
        let start = self.0.len();
        Printer(self.0).print::<E>(key)?;
        Ok(start + 1..self.0.len() - 1)
    }
}
