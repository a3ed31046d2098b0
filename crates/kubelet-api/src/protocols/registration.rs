//! What a plugin serves on a socket that it puts where the kubelet watches.

use prost::Message;

use crate::Method;

/// Within the kubelet's folder.
pub const FOLDER: &str = "plugins_registry";

/// A [`PluginInfo::kind`].
pub const DEVICE_PLUGIN: &str = "DevicePlugin";
/// A [`PluginInfo::kind`].
pub const DRA_PLUGIN: &str = "DRAPlugin";

pub const GET_INFO: Method<(), PluginInfo> = Method::at("/pluginregistration.Registration/GetInfo");
pub const NOTIFY_STATUS: Method<RegistrationStatus, ()> =
    Method::at("/pluginregistration.Registration/NotifyRegistrationStatus");

#[derive(Clone, PartialEq, Message)]
pub struct PluginInfo {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub endpoint: String,
    #[prost(string, repeated, tag = "4")]
    pub supported_versions: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RegistrationStatus {
    #[prost(bool, tag = "1")]
    pub plugin_registered: bool,
    #[prost(string, tag = "2")]
    pub error: String,
}
