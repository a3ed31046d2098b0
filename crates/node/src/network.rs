//! Connections to pods and to the runtime's streaming server.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use rustls::crypto::CryptoProvider;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream, lookup_host};

use crate::files;

/// The network in which the runtime lives: the agent's own, or another namespace.
#[derive(Clone, Default)]
pub(crate) struct Network(Option<Arc<File>>);

impl Network {
    /// The network namespace at `path`, such as `/proc/PID/ns/net`.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let network = Self(Some(Arc::new(File::open(path).map_err(files::at(path))?)));
        network.socket(TcpSocket::new_v4).map_err(files::at(path))?;
        Ok(network)
    }

    pub(crate) async fn connect(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other(format!("{host} has no address")));
        for address in lookup_host((host.trim_matches(['[', ']']), port)).await? {
            let socket = self.socket(match address {
                SocketAddr::V4(_) => TcpSocket::new_v4,
                SocketAddr::V6(_) => TcpSocket::new_v6,
            })?;
            outcome = socket.connect(address).await;
            if let Ok(stream) = &outcome {
                stream.set_nodelay(true)?;
                break;
            }
        }
        outcome
    }

    /// A socket stays in the namespace where it was made, so only a throwaway thread enters it.
    fn socket(&self, make: fn() -> io::Result<TcpSocket>) -> io::Result<TcpSocket> {
        let Some(namespace) = &self.0 else {
            return make();
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || {
                move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
                make()
            })?;
            thread.join().unwrap_or_else(|_| Err(io::Error::other("cannot enter the namespace")))
        })
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum algorithms, but kube is built with it")]
pub(crate) fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Sends one HTTP/1.1 request over `stream`. The answer may be an upgrade.
pub(crate) async fn send(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Empty<Bytes>>,
) -> hyper::Result<Response<Incoming>> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // It ends once the sender and the response are dropped.
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await
}
