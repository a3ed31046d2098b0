//! The protocols' messages and methods. An empty message is `()`.

// The messages and their fields have the protocols' own names and meanings.
#![allow(missing_docs, clippy::struct_field_names)]

pub mod device_plugin;
pub mod dra;
pub mod pod_resources;
pub mod registration;

use prost::Message;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Message)]
pub struct TopologyInfo {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<NumaNode>,
}

#[derive(Clone, PartialEq, Message)]
pub struct NumaNode {
    #[prost(int64, tag = "1")]
    pub id: i64,
}

#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub struct CdiDevice {
    #[prost(string, tag = "1")]
    pub name: String,
}
