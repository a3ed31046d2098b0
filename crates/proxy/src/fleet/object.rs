//! A request about one object: finding where it is, and with whose rights it may be carried out.

use std::sync::Arc;

use axum::response::Response;
use http::{
    HeaderMap, HeaderValue, Method, StatusCode,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE},
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::{
    cursor::Position,
    holders::holders,
    inquiry::{Inquiry, Source, View},
    json::Json,
    lineage::Descent,
    list::obstacle,
    names::{qualified, unqualified_for},
    printer::Printer,
    protobuf,
    reader::Reader,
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
        (_, None)
            if call.method == Method::DELETE
                && !holders(&inquiry, call, None).await?.found.is_empty() =>
        {
            return Err(Error::Invalid("members' objects can be deleted only by name".to_owned()));
        }
        (_, None) => return visit.ask_hub(call).await,
        (View::Member(cluster), Some(name)) => at(cluster, name),
        (View::Registered(_), Some(name)) => holders(&inquiry, call, Some(name))
            .await?
            .only(name, call)?
            .and_then(|it| at(&it, name)),
        (View::Fleet, Some(name)) => match unqualified_for(&inquiry.kind, name) {
            Some((name, cluster)) => at(cluster, name),
            // The client has read a Pod template, and now wants what runs. As for a Deployment, any will do.
            None if inquiry.kind == "Pod" && RUNNING.contains(&call.subresource()) => {
                let template = inquiry.path(Some(name));
                match visit
                    .proxy
                    .hub
                    .read::<IgnoredAny>(&template, "application/json", &visit.on_hub)
                    .await
                {
                    Ok(_) => holders(&inquiry, call, Some(name))
                        .await?
                        .found
                        .first()
                        .and_then(|it| at(it, name)),
                    Err(_) => None,
                }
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
        let clusters = holders(inquiry, call, Some(name)).await.unwrap_or_default().found;
        let names: Vec<String> = clusters.iter().map(|it| qualified(name, it)).collect();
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
    async fn live<T: DeserializeOwned>(&self) -> Result<T, Error> {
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
        rewrite::take_back(&mut sent, &self.name, &self.cluster.name);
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
