//! Keys, certificates and kubeconfigs.
//!
//! etcd and each cluster have authorities of their own, so no credential works in two places.

use std::{
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_node::metrics_api;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth},
    IsCa, Issuer, KeyPair, KeyUsagePurpose, SanType,
};
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::json;

use crate::{
    Error,
    folder::{create_private, remove, write_private},
};

/// The user name under which an API server calls aggregated servers.
pub(crate) const FRONT_PROXY_USER: &str = "front-proxy-client";

/// A folder of keys. It is made whole or not at all, and never changes afterwards.
pub(crate) struct Pki(PathBuf);

type Authority = CertifiedIssuer<'static, KeyPair>;

impl Pki {
    /// etcd's authority, its own certificate, and the one with which API servers call it.
    pub fn for_etcd(dir: PathBuf) -> Result<Self, Error> {
        Self::ensure(dir, |pki| {
            let ca = pki.authority("ca", "etcd")?;
            let mut server = server("etcd")?;
            // A peer's certificate is presented in both directions.
            server.extended_key_usages.push(ClientAuth);
            pki.issue("server", &server, &ca)?;
            pki.issue("client", &client("kube-apiserver"), &ca)
        })
    }

    pub fn for_cluster(dir: PathBuf, cluster: &str) -> Result<Self, Error> {
        Self::ensure(dir, |pki| {
            let ca = pki.authority("ca", cluster)?;
            pki.issue("server", &server("kube-apiserver")?, &ca)?;
            let mut admin = client("admin");
            admin.distinguished_name.push(DnType::OrganizationName, "system:masters");
            pki.issue("admin", &admin, &ca)?;

            let front_proxy = pki.authority("front-proxy-ca", &format!("{cluster}-front-proxy"))?;
            pki.issue("front-proxy", &client(FRONT_PROXY_USER), &front_proxy)?;

            let signer = new_key()?;
            write_private(&pki.file("service-account.key"), &signer.serialize_pem())?;
            write_private(&pki.file("service-account.pub"), &signer.public_key_pem())?;
            write_private(&pki.file("encryption.json"), &encryption_configuration()?)
        })
    }

    /// A node's serving certificate, and the one that the Node authorizer knows it by.
    pub fn for_node(dir: PathBuf, node: &str, cluster: &Self) -> Result<Self, Error> {
        Self::ensure(dir, |pki| {
            let ca = pki.borrow_authority(cluster)?;
            pki.issue("server", &server(node)?, &ca)?;
            let mut identity = client(&format!("system:node:{node}"));
            identity.distinguished_name.push(DnType::OrganizationName, "system:nodes");
            pki.issue("node", &identity, &ca)
        })
    }

    /// The serving certificate of a member's metrics API.
    pub fn for_metrics(dir: PathBuf, cluster: &Self) -> Result<Self, Error> {
        Self::ensure(dir, |pki| {
            let mut server = server("metrics")?;
            let name = metrics_api::SERVER_NAME.try_into().map_err(Error::credentials)?;
            server.subject_alt_names.push(SanType::DnsName(name));
            pki.issue("server", &server, &pki.borrow_authority(cluster)?)
        })
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>, Error> {
        let path = self.file(name);
        fs::read(&path).map_err(Error::io("read", &path))
    }

    /// Writes a kubeconfig that refers to no other file. `identity` is the stem of its certificate.
    pub fn write_kubeconfig(
        &self,
        path: &Path,
        cluster: &str,
        url: &str,
        identity: &str,
    ) -> Result<(), Error> {
        let embed = |name: &str| self.read(name).map(|pem| BASE64_STANDARD.encode(pem));
        let user = format!("{cluster}-{identity}");
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": cluster,
            "contexts": [{"name": cluster, "context": {"cluster": cluster, "user": user}}],
            "clusters": [{"name": cluster, "cluster": {
                "server": url,
                "certificate-authority-data": embed("ca.crt")?,
            }}],
            "users": [{"name": user, "user": {
                "client-certificate-data": embed(&format!("{identity}.crt"))?,
                "client-key-data": embed(&format!("{identity}.key"))?,
            }}],
        });
        write_private(path, &format!("{kubeconfig:#}\n"))
    }

    fn ensure(dir: PathBuf, fill: impl FnOnce(&Self) -> Result<(), Error>) -> Result<Self, Error> {
        if !dir.exists() {
            let staging = Self(dir.with_extension("partial"));
            remove(&staging.0)?;
            create_private(&staging.0)?;
            fill(&staging)?;
            fs::rename(&staging.0, &dir).map_err(Error::io("create the folder", &dir))?;
        }
        Ok(Self(dir))
    }

    fn authority(&self, stem: &str, owner: &str) -> Result<Authority, Error> {
        let mut params = subject(&format!("flotilla-{owner}-ca"));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let key = new_key()?;
        let authority = Authority::self_signed(params, key).map_err(Error::credentials)?;
        self.save(stem, &authority.pem(), authority.key())?;
        Ok(authority)
    }

    /// The authority of `cluster`, whose certificate is copied here.
    fn borrow_authority(&self, cluster: &Self) -> Result<Issuer<'static, KeyPair>, Error> {
        let text = |name| cluster.read(name).map(|pem| String::from_utf8_lossy(&pem).into_owned());
        let certificate = text("ca.crt")?;
        write_private(&self.file("ca.crt"), &certificate)?;
        let key = KeyPair::from_pem(&text("ca.key")?).map_err(Error::credentials)?;
        Issuer::from_ca_cert_pem(&certificate, key).map_err(Error::credentials)
    }

    fn issue(
        &self,
        stem: &str,
        params: &CertificateParams,
        by: &Issuer<'_, KeyPair>,
    ) -> Result<(), Error> {
        let key = new_key()?;
        let certificate = params.signed_by(&key, by).map_err(Error::credentials)?;
        self.save(stem, &certificate.pem(), &key)
    }

    fn save(&self, stem: &str, certificate: &str, key: &KeyPair) -> Result<(), Error> {
        write_private(&self.file(&format!("{stem}.crt")), certificate)?;
        write_private(&self.file(&format!("{stem}.key")), &key.serialize_pem())
    }
}

/// P-256, which Go verifies far faster than rcgen's default of P-384.
fn new_key() -> Result<KeyPair, Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(Error::credentials)
}

/// rcgen's default validity spans millennia, so a fleet can be resumed at any time.
fn subject(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.use_authority_key_identifier_extension = true;
    params
}

fn client(user: &str) -> CertificateParams {
    let mut params = subject(user);
    params.extended_key_usages = vec![ClientAuth];
    params
}

fn server(name: &str) -> Result<CertificateParams, Error> {
    let loopback = CertificateParams::new(["localhost".to_owned(), "127.0.0.1".to_owned()]);
    let mut params = subject(name);
    params.subject_alt_names = loopback.map_err(Error::credentials)?.subject_alt_names;
    params.extended_key_usages = vec![ServerAuth];
    Ok(params)
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    let filled = SystemRandom::new().fill(&mut bytes);
    filled.map(|()| bytes).map_err(|_| Error::credentials("the system gave no random bytes"))
}

/// Works are encrypted along with Secrets because they carry copies of them.
fn encryption_configuration() -> Result<String, Error> {
    let key = random_bytes::<32>()?;
    let keys = json!([{"name": "key1", "secret": BASE64_STANDARD.encode(key)}]);
    let configuration = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{
            "resources": ["secrets", "works.work.karmada.io"],
            "providers": [{"secretbox": {"keys": keys}}],
        }],
    });
    Ok(format!("{configuration:#}\n"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn keys_are_private_lasting_and_never_shared() {
        let dir = tempfile::tempdir().unwrap();
        let open = |name| Pki::for_cluster(dir.path().join(name), name).unwrap();
        let (hub, member) = (open("hub"), open("member1"));
        for entry in fs::read_dir(&hub.0).unwrap() {
            let entry = entry.unwrap();
            let name = entry.file_name().into_string().unwrap();
            assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
            let content = hub.read(&name).unwrap();
            assert_ne!(member.read(&name).unwrap(), content, "{name}");
            assert_eq!(open("hub").read(&name).unwrap(), content, "{name}");
        }
    }
}
