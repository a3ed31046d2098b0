//! Who the hub is to its API server.

use flotilla_api::names::HUB_NAMESPACE;
use flotilla_runtime::{Endpoint, RequestError, connect};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{Client, Config};

/// The name of the hub's ServiceAccount, and of its role.
pub(crate) const ACCOUNT: &str = "flotilla-hub";

/// The account's user name, which the webhooks recognise.
pub(crate) fn user() -> String {
    format!("system:serviceaccount:{HUB_NAMESPACE}:{ACCOUNT}")
}

/// A client that acts as the hub's ServiceAccount, by impersonation if `config` is somebody else's.
pub(crate) async fn assume(mut config: Config) -> Result<Client, crate::Error> {
    let client = connect::client(config.clone())?;
    if who_am_i(&client).await? == user() {
        return Ok(client);
    }
    let auth = &mut config.auth_info;
    auth.impersonate = Some(user());
    (auth.impersonate_uid, auth.impersonate_groups, auth.impersonate_user_extra) =
        (None, None, None);
    let client = connect::client(config)?;
    // Fails here, with the server's reason, if the caller may not impersonate.
    who_am_i(&client).await?;
    Ok(client)
}

async fn who_am_i(client: &Client) -> Result<String, RequestError> {
    let review =
        Endpoint::of::<SelfSubjectReview>(client).create(&SelfSubjectReview::default()).await?;
    Ok(review["status"]["userInfo"]["username"].as_str().unwrap_or_default().to_owned())
}
