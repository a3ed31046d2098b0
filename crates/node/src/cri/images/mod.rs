//! Getting a container's image.

mod credentials;

use super::api::AuthConfig;
use super::{CallError, Cri};
pub(super) use credentials::for_image;

/// Tries each login in turn, or none if there is none.
pub(super) async fn pull(
    cri: Cri,
    image: String,
    logins: Vec<AuthConfig>,
) -> Result<(), CallError> {
    let mut logins = logins.into_iter();
    let mut outcome = cri.pull(&image, logins.next()).await;
    while outcome.is_err()
        && let Some(login) = logins.next()
    {
        outcome = cri.pull(&image, Some(login)).await;
    }
    outcome
}
