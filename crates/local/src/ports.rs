//! Finds loopback ports that stay free until their server binds them.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    io,
    net::{Ipv4Addr, TcpListener, UdpSocket},
    ops::Range,
};

use crate::Error;

/// Below the ports that Linux gives to outgoing connections, which could take ours at any time.
const RANGE: Range<u16> = 20_000..30_000;

/// The ports that this run has claimed, by name.
#[derive(Debug, Default)]
pub(crate) struct Ports(BTreeMap<String, Claim>);

/// Keeps other fleets off a TCP port by holding the UDP port of the same number.
#[derive(Debug)]
struct Claim {
    port: u16,
    _socket: UdpSocket,
}

impl Ports {
    /// The port for `name`: the one `remembered` if that is free, or else one that nobody had.
    pub fn claim(&mut self, name: &str, remembered: &BTreeMap<String, u16>) -> Result<u16, Error> {
        if let Some(claim) = self.0.get(name) {
            return Ok(claim.port);
        }
        // Starting anywhere keeps clear, as a rule, of the ports of fleets that are down.
        let [low, high, ..] = RandomState::new().hash_one(name).to_le_bytes();
        let offset = usize::from(u16::from_le_bytes([low, high]));
        let fresh = RANGE.cycle().skip(offset).take(RANGE.len());
        let fresh = fresh.filter(|port| remembered.values().all(|taken| taken != port));
        let mut failure = io::ErrorKind::AddrInUse.into();
        for port in remembered.get(name).copied().into_iter().chain(fresh) {
            match Claim::on(port) {
                Ok(claim) => {
                    self.0.insert(name.to_owned(), claim);
                    return Ok(port);
                }
                Err(error) => failure = error,
            }
        }
        Err(Error::NoFreePort(failure))
    }
}

impl Claim {
    fn on(port: u16) -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, port))?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        Ok(Self { port, _socket: socket })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remembering(port: u16) -> BTreeMap<String, u16> {
        BTreeMap::from([("etcd".to_owned(), port)])
    }

    #[test]
    fn a_name_keeps_its_port_and_no_other_fleet_gets_it() {
        let mut ports = Ports::default();
        let port = ports.claim("etcd", &BTreeMap::new()).unwrap();
        assert_eq!(ports.claim("etcd", &BTreeMap::new()).unwrap(), port);
        assert_ne!(Ports::default().claim("etcd", &remembering(port)).unwrap(), port);
    }

    #[test]
    fn a_remembered_port_is_used_again_while_it_is_free() {
        let free = Ports::default().claim("etcd", &BTreeMap::new()).unwrap();
        // A child that another test forks holds a copy of the dropped claim until it executes.
        let claim = || Ports::default().claim("etcd", &remembering(free)).unwrap();
        let reused = (0..100).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            claim() == free
        });
        assert!(reused);
    }

    #[test]
    fn a_remembered_port_is_given_up_once_it_is_taken() {
        let squatter = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let taken = squatter.local_addr().unwrap().port();
        assert_ne!(Ports::default().claim("etcd", &remembering(taken)).unwrap(), taken);
    }
}
