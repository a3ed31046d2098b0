//! The way from a client to one API server.

use std::{future::poll_fn, sync::Arc};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use kube::{Client, client::Body, core::Status};
use parking_lot::Mutex;
use tower::{BoxError, Service};

pub(crate) type Answer = Result<Response<UnsyncBoxBody<Bytes, BoxError>>, BoxError>;

/// Connections to one API server, and the guards that requests pass on their way to it. Clones
/// share the connections.
///
/// Guards wrap this and not a [`Client`], since every client hands its requests to a task of its own.
#[derive(Clone)]
pub struct Transport {
    send: Arc<dyn Fn(Request<Body>) -> BoxFuture<'static, Answer> + Send + Sync>,
    default_namespace: Arc<str>,
}

impl Transport {
    /// Sends requests to `service`, which must always be ready for one, as an HTTP client is.
    pub fn new<S, B>(service: S, default_namespace: &str) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>, Future: Send, Error: Into<BoxError>>,
        S: Send + 'static,
        B: BodyExt<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let service = Arc::new(Mutex::new(service));
        let send = move |request| {
            let service = service.clone();
            async move {
                let ready = poll_fn(|context| service.lock().poll_ready(context));
                ready.await.map_err(Into::into)?;
                let answer = service.lock().call(request);
                let response = answer.await.map_err(Into::into)?;
                Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
            }
            .boxed()
        };
        Self { send: Arc::new(send), default_namespace: default_namespace.into() }
    }

    /// A client whose requests go this way.
    pub fn client(&self) -> Client {
        let transport = self.clone();
        let service = tower::service_fn(move |request| transport.send(request));
        Client::new(service, &*self.default_namespace)
    }

    /// A transport like this one, whose deletes are never sent. They fail as forbidden, for this reason.
    #[must_use]
    pub fn without_deletes(self, reason: &'static str) -> Self {
        self.through(move |inner, request| async move {
            if request.method() == Method::DELETE {
                let refusal = Status::failure(reason, "Forbidden").with_code(403);
                return Err(kube::Error::Api(Box::new(refusal)).into());
            }
            inner.send(request).await
        })
    }

    /// A transport like this one, whose requests take turns on a connection of their own. A request that
    /// is given up closes it, so the next finds out whether the server or only the connection has failed.
    #[must_use]
    pub fn apart(self) -> Self {
        self.through(|inner, mut request| {
            request.extensions_mut().insert(crate::connect::Apart);
            inner.send(request)
        })
    }

    /// A transport like this one, which tells `count` how many bytes of an answer have just arrived.
    #[must_use]
    pub fn metered(self, count: fn(usize)) -> Self {
        self.through(move |inner, request| async move {
            Ok(inner.send(request).await?.map(|body| {
                body.inspect_frame(move |it| count(it.data_ref().map_or(0, Bytes::len)))
                    .boxed_unsync()
            }))
        })
    }

    /// Gives each request to `guard`, along with the way onwards.
    pub(crate) fn through<F: Future<Output = Answer> + Send + 'static>(
        self,
        guard: impl Fn(Self, Request<Body>) -> F + Send + Sync + 'static,
    ) -> Self {
        let default_namespace = self.default_namespace.clone();
        let send = move |request| guard(self.clone(), request).boxed();
        Self { send: Arc::new(send), default_namespace }
    }

    pub(crate) fn send(&self, request: Request<Body>) -> BoxFuture<'static, Answer> {
        (self.send)(request)
    }
}
