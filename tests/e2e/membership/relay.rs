//! Carries TCP to one API server without ending its TLS, so client certificates pass through.

use std::{io, net::SocketAddr, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::harness::RUNTIME;

pub struct Relay {
    pub address: SocketAddr,
    /// The head of each `CONNECT` request, in lower case.
    pub requests: Arc<Mutex<Vec<String>>>,
    /// `None` while the line is cut.
    connections: Arc<Mutex<Option<JoinSet<io::Result<()>>>>>,
    _listener: JoinSet<()>,
}

impl Relay {
    /// An HTTP proxy that tunnels to `server`, whatever it is asked for.
    pub fn proxy(server: &str) -> Self {
        let server = server.replace("https://", "");
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, requests) = (listener.local_addr().unwrap(), Arc::<Mutex<_>>::default());
        let connections = Arc::new(Mutex::new(Some(JoinSet::new())));
        let (log, open) = (requests.clone(), connections.clone());
        let accept = async move {
            while let Ok((client, _)) = listener.accept().await {
                if let Some(open) = &mut *open.lock() {
                    open.spawn(carry(client, server.clone(), log.clone()));
                }
            }
        };
        let mut listener = JoinSet::new();
        listener.spawn_on(accept, RUNTIME.handle());
        Self { address, requests, connections, _listener: listener }
    }

    /// Breaks every connection, and each new one.
    pub fn cut(&self) {
        *self.connections.lock() = None;
    }

    pub fn mend(&self) {
        *self.connections.lock() = Some(JoinSet::new());
    }
}

async fn carry(
    mut client: TcpStream,
    server: String,
    log: Arc<Mutex<Vec<String>>>,
) -> io::Result<()> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(client.read_u8().await?);
    }
    log.lock().push(String::from_utf8_lossy(&head).to_lowercase());
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let mut upstream = TcpStream::connect(server).await?;
    tokio::io::copy_bidirectional(&mut client, &mut upstream).await.map(drop)
}
