//! Device plugins, `v1beta1`.

use std::collections::BTreeMap;

use prost::Message;
use serde::{Deserialize, Serialize};

use super::{CdiDevice, TopologyInfo};
use crate::{Method, Updates};

pub const VERSION: &str = "v1beta1";
/// Within the kubelet's folder. Plugins put their own sockets beside it.
pub const KUBELET_SOCKET: &str = "device-plugins/kubelet.sock";
pub const HEALTHY: &str = "Healthy";

/// The one method that the kubelet serves.
pub const REGISTER: Method<RegisterRequest, ()> = Method::at("/v1beta1.Registration/Register");

pub const GET_OPTIONS: Method<(), Options> =
    Method::at("/v1beta1.DevicePlugin/GetDevicePluginOptions");
pub const LIST_AND_WATCH: Method<(), Updates<DeviceList>> =
    Method::at("/v1beta1.DevicePlugin/ListAndWatch");
pub const GET_PREFERRED_ALLOCATION: Method<PreferenceRequest, PerContainer> =
    Method::at("/v1beta1.DevicePlugin/GetPreferredAllocation");
pub const ALLOCATE: Method<PerContainer, AllocateResponse> =
    Method::at("/v1beta1.DevicePlugin/Allocate");
pub const PRE_START_CONTAINER: Method<DeviceIds, ()> =
    Method::at("/v1beta1.DevicePlugin/PreStartContainer");

#[derive(Clone, PartialEq, Message)]
pub struct RegisterRequest {
    #[prost(string, tag = "1")]
    pub version: String,
    #[prost(string, tag = "2")]
    pub endpoint: String,
    #[prost(string, tag = "3")]
    pub resource_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Options {
    #[prost(bool, tag = "1")]
    pub pre_start_required: bool,
    #[prost(bool, tag = "2")]
    pub get_preferred_allocation_available: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct DeviceList {
    #[prost(message, repeated, tag = "1")]
    pub devices: Vec<Device>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Device {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub health: String,
    #[prost(message, optional, tag = "3")]
    pub topology: Option<TopologyInfo>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DeviceIds {
    #[prost(string, repeated, tag = "1")]
    pub ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PerContainer {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<DeviceIds>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PreferenceRequest {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<ContainerPreferenceRequest>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ContainerPreferenceRequest {
    #[prost(string, repeated, tag = "1")]
    pub available: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub must_include: Vec<String>,
    #[prost(int32, tag = "3")]
    pub allocation_size: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct AllocateResponse {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<ContainerAllocateResponse>,
}

/// Nodes' checkpoints store it as JSON, so its fields and those of its parts keep their names.
#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub struct ContainerAllocateResponse {
    #[prost(btree_map = "string, string", tag = "1")]
    pub envs: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "2")]
    pub mounts: Vec<Mount>,
    #[prost(message, repeated, tag = "3")]
    pub devices: Vec<DeviceSpec>,
    #[prost(btree_map = "string, string", tag = "4")]
    pub annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "5")]
    pub cdi_devices: Vec<CdiDevice>,
}

#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub struct Mount {
    #[prost(string, tag = "1")]
    pub container_path: String,
    #[prost(string, tag = "2")]
    pub host_path: String,
    #[prost(bool, tag = "3")]
    pub read_only: bool,
}

#[derive(Clone, PartialEq, Message, Serialize, Deserialize)]
pub struct DeviceSpec {
    #[prost(string, tag = "1")]
    pub container_path: String,
    #[prost(string, tag = "2")]
    pub host_path: String,
    #[prost(string, tag = "3")]
    pub permissions: String,
}
