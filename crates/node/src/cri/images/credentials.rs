//! Which of a pod's pull secrets go to which registry.

use std::cmp::Reverse;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde_json::Value;

use crate::cri::api::AuthConfig;
use crate::cri::sources::Content;

const DOCKER_HUB: &str = "docker.io";

/// The logins for an image, those for the most specific place first.
pub(in crate::cri) fn for_image<'a>(
    image: &str,
    secrets: impl Iterator<Item = &'a Content>,
) -> Vec<AuthConfig> {
    let image = Place::of_image(image);
    let mut found = Vec::new();
    for logins in secrets.filter_map(logins) {
        for (place, login) in logins.as_object().into_iter().flatten() {
            let place = Place::of_login(place);
            if place.covers(&image) {
                found.push(((Reverse(place.path.len()), place.host.contains('*')), auth(login)));
            }
        }
    }
    found.sort_by_key(|(rank, _)| *rank);
    found.into_iter().map(|(_, login)| login).collect()
}

fn logins(secret: &Content) -> Option<Value> {
    let json = |key: &str| {
        let bytes = secret.data.get(key)?;
        serde_json::from_slice::<Value>(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
            .ok()
    };
    let current =
        json(".dockerconfigjson").and_then(|mut all| all.get_mut("auths").map(Value::take));
    current.or_else(|| json(".dockercfg"))
}

fn auth(login: &Value) -> AuthConfig {
    let field = |name: &str| login[name].as_str().unwrap_or_default().to_owned();
    let joined = BASE64_STANDARD_NO_PAD
        .decode(field("auth").trim().trim_end_matches('='))
        .unwrap_or_default();
    let (username, password) = match String::from_utf8_lossy(&joined).split_once(':') {
        Some((username, password)) => (username.to_owned(), password.to_owned()),
        None => (field("username"), field("password")),
    };
    AuthConfig { username, password, identity_token: field("identitytoken") }
}

struct Place<'a> {
    /// With its port.
    host: &'a str,
    path: &'a str,
}

impl<'a> Place<'a> {
    fn of_image(image: &'a str) -> Self {
        let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
        let (host, rest) = image
            .split_once('/')
            .filter(|(first, _)| is_host(first))
            .unwrap_or((DOCKER_HUB, image));
        Self::new(host, rest.split([':', '@']).next().unwrap_or_default())
    }

    fn of_login(url: &'a str) -> Self {
        let bare = url.split_once("://").map_or(url, |(_, bare)| bare).trim_end_matches('/');
        let (host, path) = bare.split_once('/').unwrap_or((bare, ""));
        // Docker writes the version of the registry's API here.
        Self::new(host, if matches!(path, "v1" | "v2") { "" } else { path })
    }

    fn new(host: &'a str, path: &'a str) -> Self {
        Self { host: if host == "index.docker.io" { DOCKER_HUB } else { host }, path }
    }

    /// A `*` stands for part of one label, and never for a port.
    fn covers(&self, image: &Self) -> bool {
        let parts = |host: &'a str| host.rsplit_once(':').unwrap_or((host, ""));
        let ((pattern, port), (host, image_port)) = (parts(self.host), parts(image.host));
        let matches = |(pattern, label): (&str, &str)| match pattern.split_once('*') {
            Some((start, end)) => label.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => pattern == label,
        };
        let below = image.path.strip_prefix(self.path);
        port == image_port
            && pattern.split('.').count() == host.split('.').count()
            && pattern.split('.').zip(host.split('.')).all(matches)
            && below.is_some_and(|rest| {
                self.path.is_empty() || rest.is_empty() || rest.starts_with('/')
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_login_goes_only_to_its_own_registry_and_path() {
        let auths = json!({"auths": {
            "https://index.docker.io/v1/": {"auth": "aHViOnA6dw=="},
            "*.example.com": {"username": "any"},
            "r.example.com": {"username": "host"},
            "r.example.com/team": {"username": "team"},
            "r.example.com:5000": {"username": "port"},
        }});
        let secret = Content {
            data: [(".dockerconfigjson".to_owned(), auths.to_string().into())].into(),
            ..Content::default()
        };
        let users = |image| {
            for_image(image, [&secret].into_iter())
                .into_iter()
                .map(|login| login.username)
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(users("r.example.com/team/app:1"), "team host any");
        assert_eq!(users("r.example.com/teammate/app"), "host any");
        assert_eq!(users("r.example.com:5000/app"), "port");
        assert_eq!(
            [users("a.b.example.com/app"), users("r.example.com.example.org/app")],
            ["", ""]
        );
        assert_eq!([users("nginx:1.27"), users("team/app")], ["hub", "hub"]);
        assert_eq!(for_image("nginx", [&secret].into_iter())[0].password, "p:w");
    }
}
