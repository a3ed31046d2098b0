//! JSON that is parsed only where it is read or changed. Most of a pod passes through as text.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(super) enum Json {
    Text(Box<RawValue>),
    Object(BTreeMap<String, Json>),
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
        Box::deserialize(text).map(Self::Text)
    }
}

impl Default for Json {
    fn default() -> Self {
        Self::Object(BTreeMap::new())
    }
}

impl Json {
    pub(super) fn of(value: &impl Serialize) -> Self {
        to_raw_value(value).map(Self::Text).unwrap_or_default()
    }

    pub(super) fn object<const N: usize>(fields: [(&str, Self); N]) -> Self {
        Self::Object(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    /// The value at a path, unless it is missing or no `T`.
    pub(super) fn get<T: DeserializeOwned>(&mut self, path: &[&str]) -> Option<T> {
        match self.find(path)? {
            Self::Text(text) => serde_json::from_str(text.get()).ok(),
            parsed @ Self::Object(_) => serde_json::from_str(to_raw_value(parsed).ok()?.get()).ok(),
        }
    }

    /// Makes whichever objects lead to it.
    pub(super) fn set(&mut self, path: &[&str], value: &impl Serialize) {
        let Some((name, rest)) = path.split_first() else {
            *self = Self::of(value);
            return;
        };
        if self.fields().is_none() {
            *self = Self::default();
        }
        if let Some(fields) = self.fields() {
            fields.entry((*name).to_owned()).or_default().set(rest, value);
        }
    }

    pub(super) fn remove(&mut self, path: &[&str]) -> Option<Self> {
        let (name, parents) = path.split_last()?;
        self.find(parents)?.fields()?.remove(*name)
    }

    pub(super) fn write_to(&self, bytes: &mut Vec<u8>) {
        // Neither text nor a map of it can fail to be written to memory.
        let _ = serde_json::to_writer(bytes, self);
    }

    fn find(&mut self, path: &[&str]) -> Option<&mut Self> {
        path.iter().try_fold(self, |json, name| json.fields()?.get_mut(*name))
    }

    fn fields(&mut self) -> Option<&mut BTreeMap<String, Self>> {
        if let Self::Text(text) = self {
            *self = Self::Object(serde_json::from_str(text.get()).ok()?);
        }
        if let Self::Object(fields) = self { Some(fields) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_touched_keeps_its_text() {
        let mut json: Json =
            serde_json::from_str(r#"{"a": {"b": null, "c": 1}, "z": [1.10, 2]}"#).unwrap();
        json.set(&["a", "b", "new"], &"x");
        assert_eq!((json.get::<u8>(&["a", "c"]), json.get::<u8>(&["z", "c"])), (Some(1), None));
        assert!(json.remove(&["a", "c"]).is_some());
        assert_eq!(
            serde_json::to_string(&json).unwrap(),
            r#"{"a":{"b":{"new":"x"}},"z":[1.10, 2]}"#
        );
    }
}
