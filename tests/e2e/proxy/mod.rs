//! The cluster proxy, and the commands that read members through it.
//!
//! Many tests kill the hub, and no namespace can be deleted while a registered proxy is down. So
//! the shared fleets have it only during these tests, which take one for themselves.

mod access;
mod containers;
mod fleet;
mod reach;
mod reads;

use std::{
    io::{BufRead, BufReader, Lines},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use flotilla_admin::install::proxy;

use crate::harness::{Cluster, RUNTIME, Scenario, flotilla, run, succeeds};

/// The proxy is on until this is dropped.
struct ProxyOn<'a>(&'a Scenario);

impl<'a> ProxyOn<'a> {
    fn new(s: &'a Scenario) -> Self {
        succeeds(init(s).arg("--cluster-proxy=on"));
        let on = Self(s);
        RUNTIME.block_on(proxy::served(&s.hub.client(), Duration::from_secs(90))).unwrap();
        on
    }
}

impl Drop for ProxyOn<'_> {
    fn drop(&mut self) {
        let outcome = run(init(self.0).arg("--cluster-proxy=off"), "");
        assert!(outcome.is_ok() || std::thread::panicking(), "{outcome:?}");
    }
}

fn init(s: &Scenario) -> Command {
    s.fleet.flotilla(&["init", "--url", &format!("https://{}", s.fleet.address)])
}

/// A `flotilla` command against `hub`, with words separated by spaces.
fn command(hub: &Cluster, words: &str) -> Command {
    let mut words = words.split(' ');
    let mut command = flotilla(&[words.next().unwrap(), "--kubeconfig", &hub.kubeconfig]);
    command.args(words);
    command
}

/// A member, for a kubectl that has the kubeconfig which `flotilla kubeconfig` prints.
fn through(hub: &Cluster, member: &str) -> Cluster {
    let file = format!("{}.{member}-{}", hub.kubeconfig, fastrand::u64(..));
    let printed = command(hub, &format!("kubeconfig {member}")).output().unwrap();
    assert!(printed.status.success(), "{printed:?}");
    std::fs::write(&file, printed.stdout).unwrap();
    hub.with_kubeconfig(file)
}

/// A command that keeps running until it is dropped.
struct Streaming(Child, Lines<BufReader<ChildStdout>>);

impl Streaming {
    fn start(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    fn line(&mut self) -> Option<String> {
        self.1.next().map(Result::unwrap)
    }
}

impl Drop for Streaming {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
