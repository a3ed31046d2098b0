//! The planner, the ledger and the caches as a fleet grows, on one core and with no API server.
//! `docs/performance.md` has the figures.

// A benchmark's inputs are its own.
#![allow(clippy::unwrap_used)]

mod caches;
mod objects;

use std::{fs, sync::Arc, time::Instant};

use flotilla_api::{Metadata, cluster::Cluster};
use flotilla_interpreter::Interpreter;
use flotilla_planner::{
    Circumstances, Plan, Planner, Snapshot, Stored, claim, dependencies::Clock, render,
};
use flotilla_scheduler::Ledger;
use jiff::Timestamp;

use self::caches::Caches;

/// The one that the `flotilla` binary has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The fleet's sizes, in workloads, at which it is measured.
const SIZES: [u32; 3] = [1000, 10_000, 100_000];
/// How many passes are timed at each size.
const SAMPLE: u32 = 1000;

struct Hub {
    planner: Planner,
    interpreter: Interpreter,
    clusters: Vec<Cluster>,
    ledger: Ledger,
    caches: Caches,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut hub = Hub::new();
    println!("{} clusters", hub.clusters.len());
    println!("workloads    Works  new, µs  settled, µs  match, µs  resident MiB");
    let mut created = 0;
    for size in SIZES {
        for number in created..size - SAMPLE {
            hub.create(number).await;
        }
        let began = Instant::now();
        for number in size - SAMPLE..size {
            hub.create(number).await;
        }
        let new = (began.elapsed() / SAMPLE).as_micros();
        created = size;

        let settled = microseconds_each(size, |number| hub.confirm(number));
        let matching = microseconds_each(size, |number| {
            assert_eq!(hub.caches.policies_for(&objects::deployment(number)).len(), 1);
        });
        let (works, resident) = (hub.caches.works.count(None), resident_mib());
        println!("{size:9} {works:8} {new:8} {settled:12} {matching:10} {resident:13}");
    }
}

impl Hub {
    fn new() -> Self {
        let clusters: Vec<Cluster> = (0..objects::CLUSTERS).map(objects::cluster).collect();
        let mut ledger = Ledger::of(&clusters);
        for cluster in &clusters {
            ledger.set_report(cluster.metadata.name(), Some(&objects::capacity()));
        }
        let (planner, interpreter) = Default::default();
        Self { planner, interpreter, clusters, ledger, caches: Caches::new() }
    }

    /// Plans a new workload, and stores its policy, binding and Works.
    async fn create(&mut self, number: u32) {
        self.caches.policies.create(&objects::policy(number)).await.unwrap();
        let Plan { placed, works, .. } = self.plan(number);
        assert!(!works.is_empty(), "{:?}", placed.scheduling);
        let binding = self.caches.bindings.create(&placed.binding).await.unwrap();
        self.ledger.set_binding(&binding.spec.resource, Some(&binding));
        for work in works {
            self.caches.works.create(&work.desired.unwrap()).await.unwrap();
        }
    }

    /// Plans a stored workload again, as after a restart or a change of status.
    fn confirm(&self, number: u32) {
        let plan = self.plan(number);
        assert!(plan.works.iter().all(|work| work.desired.as_ref() == work.current.as_deref()));
    }

    fn plan(&self, number: u32) -> Plan {
        let (template, now) = (objects::deployment(number), Timestamp::UNIX_EPOCH);
        let binding = self.caches.binding_for(template.key());
        let policies = self.caches.policies_for(&template);
        let policies: Vec<_> = policies.iter().map(Arc::as_ref).collect();
        let policy = claim(&template, binding.as_deref(), &policies).unwrap();
        let snapshot = Snapshot {
            template: &template,
            binding: binding.as_deref(),
            is_dormant: false,
            clusters: &Vec::from_iter(&self.clusters),
            stored: &self.caches,
        };
        let draft = self.planner.draft(&self.interpreter, snapshot, policy).unwrap();
        let circumstances = Circumstances { ledger: &self.ledger, answers: &[], now, turn: now };
        let placed = self.planner.place(draft, snapshot, circumstances);
        let clock = Clock { now, waiting_since: now };
        render(&self.interpreter, placed, snapshot, Some(policy), clock).unwrap()
    }
}

/// Over workloads spread evenly through the fleet, so that none is still decoded.
fn microseconds_each(size: u32, pass: impl Fn(u32)) -> u128 {
    let began = Instant::now();
    (0..SAMPLE).for_each(|step| pass(step * (size / SAMPLE)));
    (began.elapsed() / SAMPLE).as_micros()
}

fn resident_mib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.split_whitespace().next().unwrap().parse::<u64>().unwrap() / 1024
}
