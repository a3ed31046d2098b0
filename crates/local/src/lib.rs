//! Runs a fleet of real Kubernetes clusters on one machine. Only real containers need root.
//!
//! A [`Fleet`] is one etcd, a hub cluster and some members, all kept in one folder and all on
//! loopback. [`Programs`] fetches what they run. Every child process is recorded in the folder, so
//! [`down`] can stop exactly those, even when the process that started them is gone.
//!
//! This crate knows nothing of federation: the caller starts the hub with [`Fleet::spawn`].

mod components;
mod containers;
mod down;
mod error;
mod fleet;
mod folder;
mod pki;
mod ports;
mod process;
mod programs;
mod readiness;
mod state;
mod tls;

pub use down::{Stopped, down};
pub use error::Error;
pub use fleet::{
    Fleet, MAX_CRI_NODES, MAX_MEMBERS, MAX_NODES, Member, MemberResource, Options, Runtime,
};
pub use folder::default_dir;
pub use programs::{DownloadError, Programs, ProgramsError};
