//! A request about one object: finding where it is, and with whose rights it may be carried out.

use std::sync::Arc;

use axum::response::Response;
use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE},
};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{
    cursor::Position,
    holders::holders,
    inquiry::{Inquiry, Source, View},
    json::Json,
    lineage::Descent,
    list::obstacle,
    names::{Place, qualified, unqualified_for},
    printer::Printer,
    protobuf,
    reader::Reader,
    rewrite,
};
use crate::{
    Listed, Unreachable, call::Call, client::escaped, error::Error, headers, member::collect,
};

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
    place: Place,
    /// On the member.
    name: String,
}

pub(super) async fn serve(inquiry: Inquiry, call: &Call) -> Result<Response, Error> {
    let inquiry = Arc::new(inquiry);
    let Some(asked) = inquiry.target.name.as_deref() else {
        return serve_collection(&inquiry, call).await;
    };
    match locate(&inquiry, call, asked).await? {
        Some(located) => located.serve(call).await,
        None if inquiry.is_about_metrics() || !matches!(inquiry.view, View::Fleet) => {
            Err(missing(&inquiry))
        }
        None => ask_hub(&inquiry, call, asked).await,
    }
}

/// Creates an object, or deletes all that match.
async fn serve_collection(inquiry: &Inquiry, call: &Call) -> Result<Response, Error> {
    if let View::Member(cluster) = &inquiry.view {
        return inquiry.visit.pass_on(cluster, call, &[crate::GROUP]).await;
    }
    if call.method == Method::DELETE {
        holders(inquiry, call, None).await?.expect_none()?;
    }
    inquiry.visit.ask_hub(call).await
}

/// `None` if the name means no member's object.
async fn locate(
    inquiry: &Arc<Inquiry>,
    call: &Call,
    asked: &str,
) -> Result<Option<Located>, Error> {
    let (visit, is_pod) = (&inquiry.visit, inquiry.kind == "Pod");
    let (name, place) = match (&inquiry.view, unqualified_for(&inquiry.kind, asked)) {
        (View::Member(cluster), _) => {
            let mut found = Vec::new();
            if inquiry.moves().await.iter().any(|it| it.cluster == *cluster) {
                found = holders(inquiry, call, Some(asked)).await.unwrap_or_default().found;
            }
            let place = found.into_iter().find(|it| it.cluster == *cluster);
            (asked, place.or(Some(Place::from(&**cluster))))
        }
        (View::Registered(_), _) => {
            (asked, holders(inquiry, call, Some(asked)).await?.only(asked, call)?)
        }
        (View::Fleet, Some((name, place))) => (name, Some(place.into())),
        // The client has read a Pod template, and now wants what runs. As for a Deployment, any will do.
        (View::Fleet, None) if is_pod && RUNNING.contains(&call.subresource()) => {
            let template = inquiry.path(None, Some(asked));
            let read = visit.proxy.hub.read(&template, &visit.on_hub);
            let Ok(IgnoredAny) = read.await else {
                return Ok(None);
            };
            (asked, holders(inquiry, call, Some(asked)).await?.found.into_iter().next())
        }
        (View::Fleet, None) => (asked, None),
    };
    let Some(place) = place else {
        return Ok(None);
    };
    if place.moved_to.is_some() && !inquiry.moves().await.contains(&place) {
        return Ok(None);
    }
    let clusters = visit.members(inquiry.target.namespace.as_deref()).await?;
    match clusters.into_iter().find(|it| it.name == place.cluster) {
        Some(cluster) => {
            Ok(Some(Located { inquiry: inquiry.clone(), cluster, place, name: name.to_owned() }))
        }
        // An Event of the hub's may have any name.
        None if !is_pod => Ok(None),
        None => Err(Unreachable::Unknown(place.cluster).into()),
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
        let places = holders(inquiry, call, Some(name)).await.unwrap_or_default().found;
        let names: Vec<String> = places.iter().map(|it| qualified(name, it)).collect();
        let hint = (!names.is_empty())
            .then(|| format!("a member's pod has its cluster in its name: {}", names.join(", ")));
        headers::warn(answer.headers_mut(), hint.as_slice());
    }
    Ok(answer)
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
        let (may_enter, may_on_hub) = if is_registered {
            (true, false)
        } else {
            let entry = visit.may_enter(call.verb(), Some(&self.cluster.name));
            tokio::try_join!(entry, visit.may(&inquiry.action))?
        };
        // Only its descent makes a moved object one of this namespace.
        let may_enter = may_enter && self.place.moved_to.is_none();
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
                return self.show(call, answer, self.reader(false)?).await;
            }
        }
        let mut reader = self.reader(true)?;
        let mut item = reader.item_of(self.live().await?).ok_or_else(|| missing(inquiry))?;
        if reader.show(&mut item).await?.0 != Descent::Placed {
            return Err(missing(inquiry));
        }
        let identity = if is_lent { HeaderMap::new() } else { visit.on_member.clone() };
        let reader = if is_lent { reader } else { self.reader(false)? };
        self.show(call, self.relay(call, &identity).await?, reader).await
    }

    fn source(&self) -> Source {
        let (cluster, moved_to) = (Some(self.cluster.clone()), self.place.moved_to.clone());
        Source { cluster, moved_to, is_own: true, is_lent: true }
    }

    fn path(&self) -> String {
        self.inquiry.path(self.place.moved_to.as_deref(), Some(&self.name))
    }

    fn reader(&self, is_lent: bool) -> Result<Reader, Error> {
        Reader::new(
            self.inquiry.clone(),
            self.source(),
            Some(&Position { version: String::new(), is_lent }),
        )
    }

    /// The object as the member has it. Nothing of it may reach the caller unchecked.
    async fn live(&self) -> Result<Json, Error> {
        let member = self.inquiry.visit.proxy.members.find(&self.cluster.name).await?;
        match member.fetch(&self.path(), "application/json", &HeaderMap::new()).await {
            Err(fault) if fault.code() == Some(404) => Err(missing(&self.inquiry)),
            answer => answer.and_then(|it| Json::parse(&it)).map_err(Error::on(&self.cluster.name)),
        }
    }

    async fn relay(&self, call: &Call, identity: &HeaderMap) -> Result<Response, Error> {
        let rest = self.inquiry.target.parts.iter().skip(2);
        let path = rest.fold(self.path(), |path, it| format!("{path}/{}", escaped(it)));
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
            return protobuf::take_back(&call.body, &self.name, self.place.moved_to.as_deref())
                .map(Some)
                .ok_or(Error::NotJson);
        }
        let Ok(mut sent) = serde_json::from_slice::<Value>(&call.body) else {
            return if is_whole { Err(Error::NotJson) } else { Ok(None) };
        };
        rewrite::take_back(&mut sent, &self.name, &self.place);
        if is_whole {
            rewrite::restore(&mut sent, &self.live().await?.get(&[]).unwrap_or_default());
        }
        Ok(Some(sent.to_string().into_bytes()))
    }

    fn rewrites(&self, call: &Call) -> bool {
        WHOLE.contains(&call.subresource()) && !matches!(self.inquiry.view, View::Member(_))
    }

    async fn show(
        &self,
        call: &Call,
        answer: Response,
        mut reader: Reader,
    ) -> Result<Response, Error> {
        if !self.rewrites(call) || !answer.status().is_success() || call.method == Method::HEAD {
            return Ok(answer);
        }
        let (mut head, body) = answer.into_parts();
        let mut object = collect(body)
            .await
            .and_then(|it| Json::parse(&it))
            .map_err(Error::on(&self.cluster.name))?;
        if object.get::<String>(&["kind"]).is_some_and(|it| it != "Status") {
            let mut item = reader.item_of(object).ok_or_else(|| missing(&self.inquiry))?;
            reader.show(&mut item).await?;
            object = Printer::new(&self.inquiry).single(item);
        }
        head.headers.remove(CONTENT_LENGTH);
        Ok(Response::from_parts(head, object.to_bytes().into()))
    }
}
