//! Validation of the Kubernetes structures that other APIs embed.
//!
//! Each function takes the [`Path`] at which its argument sits, and returns every fault that it
//! finds. None applies defaults first.

pub mod hpa;
pub mod ingress;
pub mod load_balancer;
pub mod metadata;

use std::net::IpAddr;

use crate::field::{Error, Path};
use crate::names::NameError;

/// One of the checks in [`names`](crate::names).
pub type NameRule = fn(&str) -> Result<(), NameError>;

fn name_fault(rule: NameRule, name: &str, path: Path) -> Option<Error> {
    let fault = rule(name).err()?;
    Some(Error::invalid(path, name, fault))
}

fn required_name_fault(rule: NameRule, name: &str, path: Path) -> Option<Error> {
    if name.is_empty() {
        return Some(Error::required(path, ""));
    }
    name_fault(rule, name, path)
}

/// An optional text, unless it is empty: Kubernetes cannot tell that from absent.
fn stated(text: Option<&String>) -> Option<&str> {
    text.map(String::as_str).filter(|text| !text.is_empty())
}

/// Kubernetes' older fields accept leading zeros in an address, which the standard library refuses.
fn is_ip_address(text: &str) -> bool {
    let without_zeros = text.split_inclusive(['.', ':']).map(|mut group| {
        while let Some(rest) = group.strip_prefix('0')
            && rest.starts_with(|c: char| c.is_ascii_hexdigit())
        {
            group = rest;
        }
        group
    });
    without_zeros.collect::<String>().parse::<IpAddr>().is_ok()
}

/// The fault of a host that must be known by name, not by address.
fn host_fault(rule: NameRule, host: &str, path: Path) -> Option<Error> {
    if is_ip_address(host) {
        return Some(Error::invalid(path, host, "use a host name here, not an address"));
    }
    name_fault(rule, host, path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leading_zeros_do_not_spoil_an_address() {
        for address in ["010.0000.0.1", "00fe80::000", "::ffff:010.0.0.1"] {
            assert!(is_ip_address(address), "{address}");
        }
        for other in ["0256.0.0.1", "0a.0.0.1", "10.0.0.", "010000::", ""] {
            assert!(!is_ip_address(other), "{other}");
        }
    }
}
