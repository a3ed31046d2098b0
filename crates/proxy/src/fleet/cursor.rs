//! Where a client stands on each source. It travels as a resource version, or sealed in a continue token.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    digest::{SHA256, digest},
    rand::{SystemRandom, generate},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Begins the version of a list. That of a watch's event begins with the object's own.
pub(super) const LISTED: &str = "list";

/// By each source's [key](super::inquiry::Source::key).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cursor(pub(super) BTreeMap<String, Position>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    /// The source's own resource version. It is empty while the client has only some of its objects.
    #[serde(rename = "v")]
    pub(super) version: String,
    /// The client has only what the hub's rights were lent for.
    #[serde(rename = "l", default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_lent: bool,
}

impl Cursor {
    pub(super) fn version(&self, prefix: &str) -> String {
        format!("{prefix}.{}", BASE64.encode(serde_json::to_vec(self).unwrap_or_default()))
    }

    /// The prefix and the cursor in a version, if it is one of ours.
    pub(super) fn read(version: &str) -> Option<(&str, Self)> {
        let (prefix, rest) = version.rsplit_once('.')?;
        Some((prefix, serde_json::from_slice(&BASE64.decode(rest).ok()?).ok()?))
    }
}

/// What a member calls the version of an object that the fleet gave out.
pub(super) fn own_version(version: &str) -> &str {
    Cursor::read(version).map_or(version, |(own, _)| own)
}

/// A member's own continue token names an object that the caller may have no right to know of.
pub(super) fn seal(secret: &str, content: &impl Serialize) -> Option<String> {
    let nonce: [u8; NONCE_LEN] = generate(&SystemRandom::new()).ok()?.expose();
    let (mut bytes, unique) =
        (serde_json::to_vec(content).ok()?, Nonce::assume_unique_for_key(nonce));
    key(secret)?.seal_in_place_append_tag(unique, Aad::empty(), &mut bytes).ok()?;
    Some(BASE64.encode([&nonce[..], &bytes].concat()))
}

pub(super) fn unseal<T: DeserializeOwned>(secret: &str, token: &str) -> Option<T> {
    let mut bytes = BASE64.decode(token).ok()?;
    let (nonce, sealed) = bytes.split_at_mut_checked(NONCE_LEN)?;
    let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
    serde_json::from_slice(key(secret)?.open_in_place(nonce, Aad::empty(), sealed).ok()?).ok()
}

fn key(secret: &str) -> Option<LessSafeKey> {
    let bytes = digest(&SHA256, format!("continue {secret}").as_bytes());
    UnboundKey::new(&CHACHA20_POLY1305, bytes.as_ref()).ok().map(LessSafeKey::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_carries_the_objects_own_and_every_position() {
        let position = Position { version: "7.x".to_owned(), is_lent: true };
        let cursor = Cursor([("east".to_owned(), position)].into());
        let version = cursor.version("7.x");
        assert_eq!(Cursor::read(&version), Some(("7.x", cursor)));
        assert_eq!(
            [own_version(&version), own_version("12"), own_version("1.2")],
            ["7.x", "12", "1.2"]
        );
    }

    #[test]
    fn only_the_hubs_secret_opens_a_token() {
        let token = seal("a", &"payroll-0").unwrap();
        assert!(!String::from_utf8_lossy(&BASE64.decode(&token).unwrap()).contains("payroll"));
        assert_eq!(unseal::<String>("a", &token).unwrap(), "payroll-0");
        assert!(unseal::<String>("b", &token).is_none() && unseal::<String>("a", "AAAA").is_none());
    }
}
