//! Who the hub is to its API server.

use flotilla_api::names::HUB_NAMESPACE;
use kube::Config;

/// The name of the hub's ServiceAccount, and of its role.
pub const ACCOUNT: &str = "flotilla-hub";

/// The account's user name, which the webhooks recognise.
pub fn user() -> String {
    format!("system:serviceaccount:{HUB_NAMESPACE}:{ACCOUNT}")
}

/// `config`, impersonating the hub's ServiceAccount. The account may impersonate itself, so there
/// is no need to find out whose credentials `config` holds.
pub fn assume(config: Config) -> Config {
    speaking_as(Some(user()), config)
}

pub(crate) fn speaking_as(user: Option<String>, mut config: Config) -> Config {
    let auth = &mut config.auth_info;
    auth.impersonate = user;
    auth.impersonate_uid = None;
    auth.impersonate_groups = None;
    auth.impersonate_user_extra = None;
    config
}
