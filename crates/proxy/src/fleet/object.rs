//! A request about one object: finding where it is, and with whose rights it may be carried out.

use std::sync::Arc;

use axum::response::Response;
use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE},
};
use serde_json::Value;

use super::{
    cursor::Position,
    inquiry::{Inquiry, Source, View},
    json::Json,
    lineage::Descent,
    list::obstacle,
    names::{ANY_CLUSTER, qualified, unqualified},
    printer::{Form, Printer},
    protobuf,
    query::Selection,
    reader::{Reader, Start},
    rewrite,
};
use crate::{Listed, call::Call, client::escaped, error::Error, headers, member::decode};

/// The subresources that rights in the hub's namespace are enough to read, the object itself included.
const LENT: [&str; 3] = ["", "status", "log"];
/// Those whose answer is the object.
const WHOLE: [&str; 4] = ["", "status", "ephemeralcontainers", "resize"];
/// Those of a pod that only a running one has.
const RUNNING: [&str; 4] = ["attach", "exec", "log", "portforward"];

/// One object of one member.
struct Located {
    inquiry: Arc<Inquiry>,
    cluster: Listed,
    /// On the member.
    name: String,
}

pub(super) async fn serve(inquiry: Inquiry, call: &Call) -> Result<Response, Error> {
    let (inquiry, asked) = (Arc::new(inquiry), call.target().and_then(|it| it.name.as_deref()));
    let visit = &inquiry.visit;
    let clusters = visit.members(inquiry.target.namespace.as_deref()).await?;
    let at = |cluster: &str, name: &str| {
        let cluster = clusters.iter().find(|it| it.name == cluster)?.clone();
        Some(Located { inquiry: inquiry.clone(), cluster, name: name.to_owned() })
    };
    let located = match (&inquiry.view, asked) {
        (View::Member(cluster), None) => {
            return visit.pass_on(cluster, call, &[crate::GROUP]).await;
        }
        (_, None) => return visit.ask_hub(call).await,
        (View::Member(cluster), Some(name)) => at(cluster, name),
        (View::Registered(_), Some(name)) => at(
            &only(name, holders(&inquiry, call, name).await?)?.ok_or_else(|| missing(&inquiry))?,
            name,
        ),
        (View::Fleet, Some(name)) => match unqualified(name) {
            Some((name, cluster)) => at(cluster, name),
            // kubectl has read a Pod template, and now wants what runs.
            None if inquiry.kind == "Pod" && RUNNING.contains(&call.subresource()) => {
                only(name, holders(&inquiry, call, name).await?)?
                    .and_then(|cluster| at(&cluster, name))
            }
            None => None,
        },
    };
    match located {
        Some(located) => located.serve(call).await,
        None if inquiry.is_about_metrics() || !matches!(inquiry.view, View::Fleet) => {
            Err(missing(&inquiry))
        }
        None => ask_hub(&inquiry, call, asked.unwrap_or_default()).await,
    }
}

/// A plain name is always the hub's, or `kubectl apply` would edit a member's object. So somebody who
/// means a member's pod is told what that is called.
async fn ask_hub(inquiry: &Arc<Inquiry>, call: &Call, name: &str) -> Result<Response, Error> {
    let mut answer = inquiry.visit.ask_hub(call).await?;
    if answer.status() == StatusCode::NOT_FOUND
        && inquiry.kind == "Pod"
        && call.method == Method::GET
    {
        let clusters = holders(inquiry, call, name).await.unwrap_or_default();
        let names: Vec<String> = clusters.iter().map(|it| qualified(name, it)).collect();
        let hint = (!names.is_empty())
            .then(|| format!("a member's pod has its cluster in its name: {}", names.join(", ")));
        headers::warn(answer.headers_mut(), hint.as_slice());
    }
    Ok(answer)
}

/// The clusters on which the caller can see an object of this name.
async fn holders(inquiry: &Inquiry, call: &Call, name: &str) -> Result<Vec<String>, Error> {
    let (view, wanted) = match &inquiry.view {
        View::Registered(registration) => (View::Registered(registration.clone()), name.to_owned()),
        _ => (View::Fleet, qualified(name, ANY_CLUSTER)),
    };
    let all = Call { method: Method::GET, ..call.clone() }
        .at(&inquiry.path(None))
        .ok_or(Error::NoSuchPath)?;
    let is_qualified = matches!(view, View::Fleet);
    let mut search = Inquiry::new(inquiry.visit.clone(), view, &inquiry.kind, &all)?;
    (search.selection, search.form) =
        (Selection::new(String::new(), "", is_qualified)?, Form::Objects);
    search.selection.narrow_to(&wanted);
    let (sources, search) = (search.sources().await?, Arc::new(search));
    let holder = async |source: Source| {
        let cluster = source.name()?.to_owned();
        obstacle(&search, &source).is_none().then_some(())?;
        let page =
            Reader::new(search.clone(), source, None).ok()?.page(2, Start::Now).await.ok()?;
        (!page.items.is_empty()).then_some(cluster)
    };
    Ok(futures::future::join_all(sources.into_iter().map(holder))
        .await
        .into_iter()
        .flatten()
        .collect())
}

fn only(name: &str, mut clusters: Vec<String>) -> Result<Option<String>, Error> {
    if clusters.len() > 1 {
        return Err(Error::Ambiguous(clusters.iter().map(|it| qualified(name, it)).collect()));
    }
    Ok(clusters.pop())
}

fn missing(inquiry: &Inquiry) -> Error {
    Error::NotFound(
        inquiry.target.resource.clone(),
        inquiry.target.name.clone().unwrap_or_default(),
    )
}

impl Located {
    async fn serve(&self, call: &Call) -> Result<Response, Error> {
        let (inquiry, visit) = (&self.inquiry, &self.inquiry.visit);
        let is_registered = matches!(inquiry.view, View::Registered(_));
        let may_enter =
            is_registered || visit.may_enter(call.verb(), Some(&self.cluster.name)).await?;
        let may_on_hub = !is_registered && visit.may(&inquiry.action).await?;
        let is_tenant = may_on_hub && inquiry.may_be_lent_on(&self.cluster);
        if !may_enter && !is_tenant {
            return Err(inquiry.refusal(may_on_hub));
        }
        if let Some(obstacle) = obstacle(inquiry, &self.source()) {
            return Err(obstacle.into());
        }
        let is_lent = is_tenant && call.verb() == "get" && LENT.contains(&call.subresource());
        if may_enter {
            let answer = self.relay(call, &visit.on_member).await?;
            if answer.status() != StatusCode::FORBIDDEN || !is_lent {
                return self.show(call, answer, false).await;
            }
        }
        if !self.is_placed().await? {
            return Err(missing(inquiry));
        }
        let identity = if is_lent { HeaderMap::new() } else { visit.on_member.clone() };
        self.show(call, self.relay(call, &identity).await?, is_lent).await
    }

    fn source(&self) -> Source {
        Source { cluster: Some(self.cluster.clone()), is_own: true, is_lent: true }
    }

    fn reader(&self, is_lent: bool) -> Result<Reader, Error> {
        Reader::new(
            self.inquiry.clone(),
            self.source(),
            Some(&Position { version: String::new(), is_lent }),
        )
    }

    /// The object as the member has it. Nothing of it may reach the caller unchecked.
    async fn live<T: serde::de::DeserializeOwned>(&self) -> Result<T, Error> {
        let member = self.inquiry.visit.proxy.members.find(&self.cluster.name).await?;
        match member
            .read(&self.inquiry.path(Some(&self.name)), "application/json", &HeaderMap::new())
            .await
        {
            Err(fault) if fault.code() == Some(404) => Err(missing(&self.inquiry)),
            answer => answer.map_err(Error::on(&self.cluster.name)),
        }
    }

    async fn is_placed(&self) -> Result<bool, Error> {
        let mut reader = self.reader(true)?;
        let mut item = reader.item_of(self.live().await?).ok_or_else(|| missing(&self.inquiry))?;
        Ok(reader.show(&mut item).await?.0 == Descent::Placed)
    }

    async fn relay(&self, call: &Call, identity: &HeaderMap) -> Result<Response, Error> {
        let rest = self.inquiry.target.parts.iter().skip(2);
        let path = rest.fold(self.inquiry.path(Some(&self.name)), |path, it| {
            format!("{path}/{}", escaped(it))
        });
        let mut onward = call.at(&path).ok_or(Error::NoSuchPath)?;
        if self.rewrites(call) {
            onward.headers.insert(ACCEPT, HeaderValue::from_static(self.inquiry.form.accept()));
            onward.headers.remove(ACCEPT_ENCODING);
        }
        if !matches!(self.inquiry.view, View::Member(_))
            && !call.goes_further()
            && call.method != Method::DELETE
        {
            onward.body = self.body(call).await?.map_or(onward.body, Into::into);
        }
        self.inquiry.visit.relay(&self.cluster.name, &onward, identity).await
    }

    /// What the member should be sent, if that is not what came.
    async fn body(&self, call: &Call) -> Result<Option<Vec<u8>>, Error> {
        let is_whole = call.method == Method::PUT && matches!(self.inquiry.view, View::Fleet);
        if call
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|it| it.as_bytes().starts_with(protobuf::TYPE))
            && !is_whole
        {
            return protobuf::take_back(&call.body, &self.name).map(Some).ok_or(Error::NotJson);
        }
        let Ok(mut sent) = serde_json::from_slice::<Value>(&call.body) else {
            return if is_whole { Err(Error::NotJson) } else { Ok(None) };
        };
        rewrite::take_back(&mut sent, &self.cluster.name);
        if is_whole {
            rewrite::restore(&mut sent, &self.live().await?);
        }
        Ok(Some(sent.to_string().into_bytes()))
    }

    fn rewrites(&self, call: &Call) -> bool {
        WHOLE.contains(&call.subresource()) && !matches!(self.inquiry.view, View::Member(_))
    }

    async fn show(&self, call: &Call, answer: Response, is_lent: bool) -> Result<Response, Error> {
        if !self.rewrites(call) || !answer.status().is_success() || call.method == Method::HEAD {
            return Ok(answer);
        }
        let (mut head, body) = answer.into_parts();
        let mut object: Json = decode(body).await.map_err(Error::on(&self.cluster.name))?;
        if object.get::<String>(&["kind"]).is_some_and(|it| it != "Status") {
            let mut reader = self.reader(is_lent)?;
            let mut item = reader.item_of(object).ok_or_else(|| missing(&self.inquiry))?;
            reader.show(&mut item).await?;
            object = Printer::new(&self.inquiry).single(item);
        }
        let mut bytes = Vec::new();
        object.write_to(&mut bytes);
        head.headers.remove(CONTENT_LENGTH);
        Ok(Response::from_parts(head, bytes.into()))
    }
}
