//! Which certificates are the front proxy's, and which of its headers name the caller.

use std::{collections::BTreeMap, sync::Arc};

use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};

use super::{Caller, Unauthenticated};

pub(super) const AUTHORITIES: &str = "requestheader-client-ca-file";
const ALLOWED_NAMES: &str = "requestheader-allowed-names";
const USER_HEADERS: &str = "requestheader-username-headers";
const GROUP_HEADERS: &str = "requestheader-group-headers";
const EXTRA_PREFIXES: &str = "requestheader-extra-headers-prefix";

pub(super) struct Trust {
    verifier: Arc<dyn ClientCertVerifier>,
    /// Common names. If there are none, any will do.
    allowed_names: Vec<String>,
    user_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl Trust {
    /// From the ConfigMap's data, where each list is a JSON array.
    pub(super) fn read(data: &BTreeMap<String, String>) -> Result<Self, Unauthenticated> {
        let list = |key: &'static str| match data.get(key).filter(|text| !text.is_empty()) {
            Some(text) => serde_json::from_str::<Option<Vec<String>>>(text)
                .map(Option::unwrap_or_default)
                .map_err(|_| Unauthenticated::Unconfigured(key)),
            None => Ok(Vec::new()),
        };
        let headers = |key| {
            list(key).map(|names| names.iter().map(|name| name.trim().to_lowercase()).collect())
        };
        let verifier = data.get(AUTHORITIES).and_then(|pem| verifier(pem));
        Ok(Self {
            verifier: verifier.ok_or(Unauthenticated::Unconfigured(AUTHORITIES))?,
            allowed_names: list(ALLOWED_NAMES)?,
            user_headers: headers(USER_HEADERS)?,
            group_headers: headers(GROUP_HEADERS)?,
            extra_prefixes: headers(EXTRA_PREFIXES)?,
        })
    }

    /// The caller that `headers` name, if `chain` is the front proxy's.
    pub(super) fn caller(
        &self,
        chain: &[Vec<u8>],
        headers: &HeaderMap,
        now: UnixTime,
    ) -> Result<Caller, Unauthenticated> {
        if !self.is_front_proxy(chain, now) {
            return Err(Unauthenticated::Stranger);
        }
        self.named_in(headers).ok_or(Unauthenticated::Nameless)
    }

    fn is_front_proxy(&self, chain: &[Vec<u8>], now: UnixTime) -> bool {
        let chain: Vec<_> = chain.iter().map(|der| CertificateDer::from_slice(der)).collect();
        chain.split_first().is_some_and(|(own, issuers)| {
            self.verifier.verify_client_cert(own, issuers, now).is_ok()
                && (self.allowed_names.is_empty()
                    || common_name(own).is_some_and(|name| self.allowed_names.contains(&name)))
        })
    }

    fn named_in(&self, headers: &HeaderMap) -> Option<Caller> {
        let text = |value: &HeaderValue| String::from_utf8(value.as_bytes().to_vec()).ok();
        let mut users = self.user_headers.iter().filter_map(|name| headers.get(name));
        let groups = self.group_headers.iter().flat_map(|name| headers.get_all(name));
        let mut extra = BTreeMap::<String, Vec<String>>::new();
        for (name, value) in headers {
            for key in self.extra_prefixes.iter().filter_map(|it| name.as_str().strip_prefix(it)) {
                let key = percent_decode_str(key).decode_utf8().ok()?;
                extra.entry(key.into_owned()).or_default().push(text(value)?);
            }
        }
        Some(Caller {
            user: text(users.find(|user| !user.is_empty())?)?,
            groups: groups.filter(|group| !group.is_empty()).map(text).collect::<Option<_>>()?,
            extra,
        })
    }
}

fn verifier(pem: &str) -> Option<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    WebPkiClientVerifier::builder_with_provider(roots.into(), crate::tls::provider()).build().ok()
}

fn common_name(certificate: &[u8]) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some(certificate.subject().iter_common_name().last()?.as_str().ok()?.to_owned())
}

#[cfg(test)]
mod tests {
    use jiff::{SignedDuration, Timestamp};
    use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose as Usage, Issuer, KeyPair};

    use super::*;
    use crate::tls::Identity;

    fn authority() -> Identity {
        Identity::authority("front proxy", Timestamp::now(), SignedDuration::from_hours(1)).unwrap()
    }

    fn chain(authority: &Identity, name: &str, usage: Usage, last_year: i32) -> Vec<Vec<u8>> {
        let key = KeyPair::from_pem(&authority.key).unwrap();
        let issuer = Issuer::from_ca_cert_pem(&authority.certificate, key).unwrap();
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.extended_key_usages = vec![usage];
        parameters.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        vec![parameters.signed_by(&KeyPair::generate().unwrap(), &issuer).unwrap().der().to_vec()]
    }

    fn trust(authorities: &str, allowed_names: &str) -> Result<Trust, Unauthenticated> {
        let data = [
            (AUTHORITIES, authorities),
            (ALLOWED_NAMES, allowed_names),
            (USER_HEADERS, r#"["X-First", "X-User"]"#),
            (GROUP_HEADERS, r#"["X-Group", "X-Team"]"#),
            (EXTRA_PREFIXES, r#"["X-Extra-"]"#),
        ];
        Trust::read(&data.map(|(key, value)| (key.to_owned(), value.to_owned())).into())
    }

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.as_bytes().try_into().unwrap()))
            .collect()
    }

    #[test]
    fn only_a_current_client_certificate_of_the_authority_with_an_allowed_name_is_believed() {
        let (old, new, foreign) = (authority(), authority(), authority());
        let both = format!("{}{}", old.certificate, new.certificate);
        let caller = |allowed, chain: &[Vec<u8>]| {
            let named = headers(&[("x-user", "ann")]);
            trust(&both, allowed).unwrap().caller(chain, &named, UnixTime::now()).map(|it| it.user)
        };
        let front = r#"["front"]"#;
        for (allowed, authority) in [(front, &old), (front, &new), ("[]", &old), ("null", &old)] {
            let chain = chain(authority, "front", Usage::ClientAuth, 4000);
            assert_eq!(caller(allowed, &chain).unwrap(), "ann");
        }
        for chain in [
            chain(&foreign, "front", Usage::ClientAuth, 4000),
            chain(&old, "other", Usage::ClientAuth, 4000),
            chain(&old, "front", Usage::ServerAuth, 4000),
            chain(&old, "front", Usage::ClientAuth, 2000),
            vec![b"damaged".to_vec()],
            Vec::new(),
        ] {
            assert_eq!(caller(front, &chain), Err(Unauthenticated::Stranger));
        }
    }

    #[test]
    fn the_configured_headers_name_the_caller() {
        let trust = trust(&authority().certificate, "").unwrap();
        let caller = trust.named_in(&headers(&[
            ("x-first", ""),
            ("x-user", "zoë"),
            ("x-remote-group", "system:masters"),
            ("x-group", "a, b"),
            ("x-team", "c"),
            ("x-extra-example.com%2fscope", "read"),
            ("x-extra-example.com%2fscope", "write"),
        ]));
        let expected = Caller {
            user: "zoë".into(),
            groups: vec!["a, b".into(), "c".into()],
            extra: [("example.com/scope".into(), vec!["read".into(), "write".into()])].into(),
        };
        assert_eq!(caller, Some(expected));
        assert_eq!(trust.named_in(&headers(&[("x-remote-user", "ann"), ("x-group", "a")])), None);
    }

    #[test]
    fn damaged_settings_trust_nobody() {
        let fault = |authorities, allowed| trust(authorities, allowed).err();
        assert_eq!(fault("", "[]"), Some(Unauthenticated::Unconfigured(AUTHORITIES)));
        let pem = authority().certificate;
        assert_eq!(fault(&pem, "front"), Some(Unauthenticated::Unconfigured(ALLOWED_NAMES)));
    }
}
