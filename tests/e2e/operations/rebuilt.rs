//! A member is wiped, and another cluster is built in its place.

use super::plane::{ControlPlane, sending};
use crate::harness::{Scenario, Tether, assert_contains, eventually, fails, objects::*, succeeds};

#[test]
fn a_rebuilt_member_gets_its_copies_by_following_the_advice() {
    let s = Scenario::apart("rebuilt");
    s.fleet.start_hub(&["--cluster-failure-threshold=1s"]);
    let folders =
        [(); 2].map(|()| tempfile::Builder::new().prefix("flotilla-e2e-").tempdir().unwrap());
    let _cleanup = folders.each_ref().map(|folder| Tether::fleet(folder.path()));
    let join = |member: &ControlPlane| {
        s.fleet.flotilla(&["join", "spare", "--cluster-kubeconfig", &member.hub.kubeconfig])
    };
    let expect_copy = |member: &ControlPlane| {
        eventually("1", || member.hub.get(CONFIG_MAPS, "settings")["data"]["key"].take());
    };

    let first = ControlPlane::start(folders[0].path(), s.namespace);
    succeeds(&mut join(&first));
    s.hub.apply(&[&config_map("settings", "1"), &sending("settings", "spare")]);
    expect_copy(&first);
    drop(first);

    let second = ControlPlane::start(folders[1].path(), s.namespace);
    let advice = "run `flotilla unjoin spare` without --cluster-kubeconfig, and then join it";
    assert_contains(&fails(&mut join(&second)), advice);
    succeeds(&mut s.fleet.flotilla(&["unjoin", "spare"]));
    succeeds(&mut join(&second));
    expect_copy(&second);
    succeeds(&mut s.fleet.flotilla(&["unjoin", "spare"]));
}
