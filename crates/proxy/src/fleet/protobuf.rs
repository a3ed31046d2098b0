//! Taking the fleet's marks off an object in Kubernetes' binary encoding, with no schema but its metadata's.

use prost::encoding::{DecodeContext, WireType, bytes, decode_key, skip_field};

use super::{cursor::own_version, rewrite::SOURCE_ANNOTATION};

pub(super) const TYPE: &[u8] = b"application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

// Field numbers: of the object in its envelope, of the metadata in any object, and within the metadata.
const OBJECT: u32 = 2;
const METADATA: u32 = 1;
const NAME: u32 = 1;
const NAMESPACE: u32 = 3;
const VERSION: u32 = 6;
const ANNOTATION: u32 = 12;

/// The object with its name, namespace and version on the member, and no annotation of its source.
pub(super) fn take_back(sent: &[u8], name: &str, moved_to: Option<&str>) -> Option<Vec<u8>> {
    let mut source = Vec::new();
    bytes::encode(1, &SOURCE_ANNOTATION.as_bytes().to_vec(), &mut source);
    let metadata = |message: Vec<u8>| {
        let message = edit(&message, NAME, |_| Some(vec![name.into()]))?;
        let message = edit(&message, NAMESPACE, |it| Some(vec![moved_to.map_or(it, Into::into)]))?;
        let message = edit(&message, VERSION, |it| {
            Some(vec![own_version(str::from_utf8(&it).ok()?).into()])
        })?;
        Some(vec![edit(&message, ANNOTATION, |it| {
            Some(Vec::from_iter((!it.starts_with(&source)).then_some(it)))
        })?])
    };
    let envelope =
        edit(sent.strip_prefix(MAGIC)?, OBJECT, |it| Some(vec![edit(&it, METADATA, metadata)?]))?;
    Some([MAGIC, &envelope].concat())
}

/// Puts what `change` gives in place of each value of one field. `None` if anything is malformed.
fn edit(
    mut message: &[u8],
    field: u32,
    change: impl Fn(Vec<u8>) -> Option<Vec<Vec<u8>>>,
) -> Option<Vec<u8>> {
    let mut edited = Vec::new();
    while !message.is_empty() {
        let before = message;
        let (number, wire) = decode_key(&mut message).ok()?;
        if number == field && wire == WireType::LengthDelimited {
            let mut value = Vec::new();
            bytes::merge(wire, &mut value, &mut message, DecodeContext::default()).ok()?;
            bytes::encode_repeated(field, &change(value)?, &mut edited);
        } else {
            skip_field(wire, number, &mut message, DecodeContext::default()).ok()?;
            edited.extend(before.get(..before.len() - message.len())?);
        }
    }
    Some(edited)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(number: u32, value: impl Into<Vec<u8>>) -> Vec<u8> {
        let mut encoded = Vec::new();
        bytes::encode(number, &value.into(), &mut encoded);
        encoded
    }

    fn object(name: &str, namespace: &str, annotations: &[&str]) -> Vec<u8> {
        let entries =
            annotations.iter().flat_map(|key| field(12, [field(1, *key), field(2, "x")].concat()));
        let metadata =
            [field(1, name), field(3, namespace), field(6, "7"), entries.collect()].concat();
        [MAGIC, &field(1, "type"), &field(2, [field(1, metadata), field(2, "spec")].concat())]
            .concat()
    }

    #[test]
    fn only_the_fleets_marks_change() {
        let sent = object("web@east", "shop", &["a", SOURCE_ANNOTATION, "z"]);
        assert_eq!(take_back(&sent, "web", None).unwrap(), object("web", "shop", &["a", "z"]));
        assert_eq!(take_back(&sent, "web", Some("eu")).unwrap(), object("web", "eu", &["a", "z"]));
        assert_eq!(take_back(&sent[..sent.len() - 1], "web", None), None);
    }
}
