//! Which claims a pod names, and which of their devices each container gets. All of it is pure.

use k8s_openapi::api::core::v1::{Container, Pod, PodResourceClaim};

use crate::hardware::records::{Claim, ClaimedDevice, Records};
use crate::pod::uid;

/// The names of the pod's ResourceClaims.
pub(super) fn of_pod(pod: &Pod) -> Result<Vec<&str>, String> {
    entries(pod).filter_map(|entry| name(pod, entry).transpose()).collect()
}

/// The prepared claims that the container uses, each with the devices of the requests it names.
pub(in crate::hardware) fn of_container<'a>(
    records: &'a Records,
    pod: &Pod,
    container: &Container,
) -> Vec<(&'a Claim, Vec<&'a ClaimedDevice>)> {
    let uses = || container.resources.iter().flat_map(|own| own.claims.iter().flatten());
    let of_claim = |claim: &'a Claim| {
        let is_it = |alias: &str| {
            entries(pod).any(|it| it.name == alias && name(pod, it) == Ok(Some(&claim.name)))
        };
        let requests: Vec<_> =
            uses().filter(|it| is_it(&it.name)).map(|it| it.request.as_deref()).collect();
        let devices = claim.devices.as_ref().filter(|_| !requests.is_empty())?.iter();
        Some((claim, devices.filter(|it| requests.iter().any(|one| meets(it, *one))).collect()))
    };
    records.claims.values().filter(|it| it.users.contains(uid(pod))).filter_map(of_claim).collect()
}

/// A driver may name a request by the alternative that was chosen: `request/alternative`.
fn meets(device: &ClaimedDevice, request: Option<&str>) -> bool {
    let mut met = device.requests.iter().map(|name| name.split('/').next());
    request.is_none_or(str::is_empty) || device.requests.is_empty() || met.any(|it| it == request)
}

fn entries(pod: &Pod) -> impl Iterator<Item = &PodResourceClaim> {
    pod.spec.iter().flat_map(|spec| spec.resource_claims.iter().flatten())
}

/// Gives `None` for a template from which no claim is needed.
fn name<'a>(pod: &'a Pod, entry: &'a PodResourceClaim) -> Result<Option<&'a str>, String> {
    if let Some(name) = &entry.resource_claim_name {
        return Ok(Some(name));
    }
    let mut made = pod.status.iter().flat_map(|it| it.resource_claim_statuses.iter().flatten());
    let status = made.find(|status| status.name == entry.name);
    status
        .map(|status| status.resource_claim_name.as_deref())
        .ok_or_else(|| format!("the claim {} has yet to be made from its template", entry.name))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn pod(statuses: &Value) -> Pod {
        let claims = json!([{"name": "named", "resourceClaimName": "shared"},
            {"name": "made", "resourceClaimTemplateName": "t"}]);
        let (spec, status) =
            (json!({"resourceClaims": claims}), json!({"resourceClaimStatuses": statuses}));
        from_value(json!({"metadata": {"uid": "p"}, "spec": spec, "status": status})).unwrap()
    }

    #[test]
    fn a_template_s_claim_is_awaited_unless_none_is_needed() {
        assert!(of_pod(&pod(&json!([]))).unwrap_err().contains("made has yet to be made"));
        assert_eq!(of_pod(&pod(&json!([{"name": "made"}]))).unwrap(), ["shared"]);
        let made = pod(&json!([{"name": "made", "resourceClaimName": "p-made"}]));
        assert_eq!(of_pod(&made).unwrap(), ["shared", "p-made"]);
    }

    #[test]
    fn a_container_gets_the_devices_of_the_requests_that_it_names() {
        let device = |name: &str, requests: &[&str]| ClaimedDevice {
            name: name.into(),
            requests: requests.iter().map(ToString::to_string).collect(),
            ..ClaimedDevice::default()
        };
        let claim = |user: &str, devices| Claim {
            name: "shared".into(),
            users: [user.into()].into(),
            devices: Some(devices),
            ..Claim::default()
        };
        let ours = vec![device("gpu", &["big/a100"]), device("nic", &["net"]), device("any", &[])];
        let claims = [("1", claim("p", ours)), ("2", claim("other", vec![device("theirs", &[])]))];
        let records = Records {
            claims: claims.map(|(uid, it)| (uid.into(), it)).into(),
            ..Records::default()
        };
        let gets = |uses: Value| -> Vec<String> {
            let container = from_value(json!({"resources": {"claims": uses}})).unwrap();
            let all = of_container(&records, &pod(&json!([])), &container);
            all.into_iter().flat_map(|(_, devices)| devices).map(|it| it.name.clone()).collect()
        };
        assert_eq!(gets(json!([{"name": "named"}])), ["gpu", "nic", "any"]);
        assert_eq!(gets(json!([{"name": "named", "request": "big"}])), ["gpu", "any"]);
        assert_eq!(gets(json!([{"name": "made"}])), [""; 0]);
    }
}
