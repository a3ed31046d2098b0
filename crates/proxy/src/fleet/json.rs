//! JSON that is parsed only where it is read or changed. Most of a pod is scanned once, and passes through
//! as a slice of the member's answer.

use bytes::Bytes;
use jiter::{Jiter, JiterResult, Peek};
use serde::{Serialize, de::DeserializeOwned};

use crate::error::MemberFault;

/// These fields are split during the first scan, since they would be sooner or later.
const WANTED: [&str; 5] = ["items", "rows", "object", "metadata", "spec"];
/// Enough to reach the metadata in a Table's row. Without a limit, an answer could exhaust the stack.
const LEVELS: u8 = 5;

#[derive(Debug)]
pub(super) enum Json {
    Text(Bytes),
    /// Of two fields with one name the last counts, as it does for clients.
    Object(Vec<(String, Json)>),
    Array(Vec<Json>),
}

impl Default for Json {
    fn default() -> Self {
        Self::Object(Vec::new())
    }
}

impl Json {
    pub(super) fn parse(text: &Bytes) -> Result<Self, MemberFault> {
        let mut scanner = Jiter::new(text);
        let json = scanner.peek().and_then(|next| Self::scan(text, &mut scanner, next, LEVELS));
        json.and_then(|json| scanner.finish().map(|()| json)).map_err(|_| MemberFault::Garbled)
    }

    fn scan(text: &Bytes, scanner: &mut Jiter<'_>, next: Peek, levels: u8) -> JiterResult<Self> {
        if levels > 0 && next == Peek::Object {
            let (mut fields, mut pending) =
                (Vec::with_capacity(16), scanner.known_object()?.map(str::to_owned));
            while let Some(name) = pending {
                let (next, levels) =
                    (scanner.peek()?, if WANTED.contains(&&*name) { levels - 1 } else { 0 });
                fields.push((name, Self::scan(text, scanner, next, levels)?));
                pending = scanner.next_key()?.map(str::to_owned);
            }
            Ok(Self::Object(fields))
        } else if levels > 0 && next == Peek::Array {
            let (mut elements, mut pending) = (Vec::new(), scanner.known_array()?);
            while let Some(next) = pending {
                elements.push(Self::scan(text, scanner, next, levels - 1)?);
                pending = scanner.array_step()?;
            }
            Ok(Self::Array(elements))
        } else {
            let start = scanner.current_index();
            scanner.known_skip(next)?;
            Ok(Self::Text(text.slice(start..scanner.current_index())))
        }
    }

    pub(super) fn of(value: &impl Serialize) -> Self {
        serde_json::to_vec(value).map(|text| Self::Text(text.into())).unwrap_or_default()
    }

    pub(super) fn object<const N: usize>(fields: [(&str, Self); N]) -> Self {
        Self::Object(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    /// The value at a path, unless it is missing or no `T`.
    pub(super) fn get<T: DeserializeOwned>(&mut self, path: &[&str]) -> Option<T> {
        match self.find(path)? {
            Self::Text(text) => serde_json::from_slice(text).ok(),
            split => serde_json::from_slice(&split.to_bytes()).ok(),
        }
    }

    /// Makes whichever objects lead to it.
    pub(super) fn set(&mut self, path: &[&str], value: &impl Serialize) {
        self.put(path, Self::of(value));
    }

    fn put(&mut self, path: &[&str], value: Self) {
        let Some((name, rest)) = path.split_first() else {
            *self = value;
            return;
        };
        if let Some(field) = self.find(&[name]) {
            return field.put(rest, value);
        }
        let mut field = Self::default();
        field.put(rest, value);
        match self {
            Self::Object(fields) => fields.push(((*name).to_owned(), field)),
            _ => *self = Self::object([(name, field)]),
        }
    }

    pub(super) fn remove(&mut self, path: &[&str]) -> Option<Self> {
        let (name, parents) = path.split_last()?;
        let removed = self.find(parents)?.fields()?.extract_if(.., |(it, _)| it == name).last();
        removed.map(|(_, value)| value)
    }

    /// Takes the elements out of a field that holds an array.
    pub(super) fn remove_all(&mut self, name: &str) -> Vec<Self> {
        match self.remove(&[name]).map(|mut it| (it.split(), it)) {
            Some(((), Self::Array(elements))) => elements,
            _ => Vec::new(),
        }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes);
        bytes
    }

    pub(super) fn write_to(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Text(text) => bytes.extend_from_slice(text),
            Self::Object(fields) => write_each(fields, *b"{}", bytes, |(name, value), bytes| {
                // Text cannot fail to be written to memory.
                let _ = serde_json::to_writer(&mut *bytes, name);
                bytes.push(b':');
                value.write_to(bytes);
            }),
            Self::Array(elements) => write_each(elements, *b"[]", bytes, Self::write_to),
        }
    }

    fn find(&mut self, path: &[&str]) -> Option<&mut Self> {
        path.iter().try_fold(self, |json, name| {
            json.fields()?.iter_mut().rfind(|(it, _)| it == name).map(|(_, value)| value)
        })
    }

    fn fields(&mut self) -> Option<&mut Vec<(String, Self)>> {
        self.split();
        if let Self::Object(fields) = self { Some(fields) } else { None }
    }

    fn split(&mut self) {
        if let Self::Text(text) = self
            && let Ok(split) = Self::parse(text)
        {
            *self = split;
        }
    }
}

fn write_each<T>(
    all: &[T],
    [open, close]: [u8; 2],
    bytes: &mut Vec<u8>,
    write: fn(&T, &mut Vec<u8>),
) {
    bytes.push(open);
    for (index, one) in all.iter().enumerate() {
        if index > 0 {
            bytes.push(b',');
        }
        write(one, bytes);
    }
    bytes.push(close);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: impl Into<Bytes>) -> Result<Json, MemberFault> {
        Json::parse(&text.into())
    }

    #[test]
    fn what_is_not_touched_keeps_its_text() {
        let mut json = parse(r#"{"a": {"b": null, "c": 1}, "z\"": [1.10, 2]}"#).unwrap();
        json.set(&["a", "b", "new"], &"x");
        assert_eq!((json.get::<u8>(&["a", "c"]), json.get::<u8>(&["z", "c"])), (Some(1), None));
        assert!(json.remove(&["a", "c"]).is_some());
        assert_eq!(json.to_bytes(), br#"{"a":{"b":{"new":"x"}},"z\"":[1.10, 2]}"#);
    }

    #[test]
    fn a_field_given_twice_cannot_outlast_its_change() {
        let mut json = parse(r#"{"a": 1, "\u0061": 2, "b": 3, "b": 4}"#).unwrap();
        json.set(&["a"], &5);
        json.remove(&["b"]);
        assert_eq!(json.get(&[]), Some(serde_json::json!({"a": 5})));
    }

    #[test]
    fn broken_or_bottomless_text_is_refused() {
        for text in ["", r#"{"items":[{"spec":{"a":}}]}"#, r#"{"items":[]"#, "{} {}"] {
            assert!(parse(text).is_err(), "{text}");
        }
        assert!(parse(r#"{"items":"#.repeat(100_000)).is_err());
    }
}
