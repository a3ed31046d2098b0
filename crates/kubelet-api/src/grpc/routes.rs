use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{self, BoxFuture, FutureExt};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::io::{self, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tonic::server::Grpc;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use super::{Method, Updates, authority};

/// After a failure to accept, such as for lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const RELAY_BYTES: usize = 16 << 10;

type Answer = BoxFuture<'static, http::Response<tonic::body::Body>>;
type Handler = Box<dyn Fn(http::Request<Incoming>) -> Answer + Send + Sync>;

/// The methods that one socket serves.
#[derive(Default)]
pub struct Routes(HashMap<&'static str, Handler>);

impl Routes {
    /// Adds a method that has one answer.
    #[must_use]
    pub fn unary<Q, A, F>(
        self,
        method: &Method<Q, A>,
        handle: impl Fn(Q) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        Q: Message + Default + 'static,
        A: Message + 'static,
        F: Future<Output = Result<A, Status>> + Send + 'static,
    {
        let service = tower::service_fn(move |request: Request<Q>| {
            handle(request.into_inner()).map(|answer| answer.map(Response::new))
        });
        self.with(method.path, move |request| {
            let service = service.clone();
            async move { Grpc::new(ProstCodec::default()).unary(service, request).await }.boxed()
        })
    }

    /// Adds a method that keeps answering.
    #[must_use]
    pub fn streaming<Q, A>(
        self,
        method: &Method<Q, Updates<A>>,
        handle: impl Fn(Q) -> Updates<A> + Clone + Send + Sync + 'static,
    ) -> Self
    where
        Q: Message + Default + 'static,
        A: Message + 'static,
    {
        let service = tower::service_fn(move |request: Request<Q>| {
            future::ok::<_, Status>(Response::new(handle(request.into_inner())))
        });
        self.with(method.path, move |request| {
            let (service, mut grpc) = (service.clone(), Grpc::new(ProstCodec::default()));
            async move { grpc.server_streaming(service, request).await }.boxed()
        })
    }

    /// Serves until dropped, which also ends every connection.
    pub async fn serve(self, listener: UnixListener) {
        let (routes, mut connections) = (Arc::new(self), JoinSet::new());
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(routes.clone().converse(stream))),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                },
                Some(_) = connections.join_next() => {}
            }
        }
    }

    fn with(
        mut self,
        path: &'static str,
        handler: impl Fn(http::Request<Incoming>) -> Answer + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(path, Box::new(handler));
        self
    }

    async fn converse(self: Arc<Self>, stream: UnixStream) {
        let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
            let answer = match self.0.get(request.uri().path()) {
                Some(handle) => handle(request),
                None => future::ready(Status::unimplemented("no such method").into_http()).boxed(),
            };
            answer.map(Ok::<_, Infallible>)
        });
        let ((incoming, outgoing), (mended, mut relay)) =
            (stream.into_split(), io::duplex(RELAY_BYTES));
        let mend = async {
            let end = authority::strip(incoming, &mut relay).await;
            relay.shutdown().await.and(end)
        };
        let transport = TokioIo::new(io::join(mended, outgoing));
        let served = http2::Builder::new(TokioExecutor::new()).serve_connection(transport, service);
        tokio::select! {
            Err(error) = mend => tracing::debug!("a gRPC connection ended: {error}"),
            _ = served => {}
        }
    }
}
