//! A live, read-only web page of a hub, served on loopback with the user's own credentials.
//!
//! Watches reduce each object to a row on a board. Every open page fetches the board once, and then
//! the rows that have changed.

mod assets;
mod board;
mod guard;
mod routes;
mod rows;
mod sources;
mod view;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
};

use kube::Client;
use tokio::net::TcpListener;

pub use self::view::{InvalidView, View};
use self::{board::Board, guard::Token};

/// The dashboard cannot be served.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The port is taken or privileged.
    #[error("cannot listen on port {0}; choose another, or 0 for any")]
    Listen(u16, #[source] io::Error),
    /// The listener broke.
    #[error("cannot serve the dashboard")]
    Serve(#[source] io::Error),
}

/// What a dashboard shows.
pub struct Source {
    /// Reaches the hub, as the user.
    pub hub: Client,
    /// What the page calls the hub, such as its address.
    pub title: String,
    /// The only namespace whose workloads are read, if there is one.
    pub namespace: Option<String>,
}

/// A dashboard that has its port.
pub struct Dashboard {
    listener: TcpListener,
    address: SocketAddr,
    token: Token,
}

impl Dashboard {
    /// Listens on this loopback port, or on any if it is 0.
    pub async fn bind(port: u16) -> Result<Self, Error> {
        let failed = |cause| Error::Listen(port, cause);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(failed)?;
        Ok(Self { address: listener.local_addr().map_err(failed)?, listener, token: Token::new() })
    }

    /// The link that opens it at `view`. Whoever has this sees what the user may.
    pub fn url(&self, view: &View) -> String {
        format!("http://{}/{view}#token={}", self.address, self.token.reveal())
    }

    /// Serves until dropped.
    pub async fn serve(self, subject: Source) -> Result<(), Error> {
        let board = Board::new(subject.title, subject.namespace.clone());
        let routes = routes::all(subject.hub.clone(), board.clone(), self.token);
        tokio::select! {
            served = axum::serve(self.listener, routes) => served.map_err(Error::Serve),
            () = sources::follow_all(&subject.hub, subject.namespace.as_deref(), &board) => Ok(()),
        }
    }
}
