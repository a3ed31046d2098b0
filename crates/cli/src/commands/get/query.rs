//! Asking one member for a kind, by whatever name the user gave it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_runtime::{Catalog, Endpoint, RequestError, within};
use http::{HeaderValue, header::ACCEPT};
use kube::{
    Client, Resource,
    api::{DynamicObject, GetParams, ListParams},
    core::Request,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Arguments, Output};

/// An aggregated API need not know Tables.
const TABLE_IF_POSSIBLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";
const PAGE_SIZE: u32 = 500;

pub(super) struct Query {
    pub(super) kind: String,
    pub(super) name: Option<String>,
    namespace: Option<String>,
    all_namespaces: bool,
    selector: Option<String>,
    as_table: bool,
    timeout: Duration,
}

#[derive(Default)]
pub(super) struct Answer {
    pub(super) columns: Vec<Column>,
    pub(super) entries: Vec<Entry>,
}

#[derive(Deserialize)]
pub(super) struct Column {
    pub(super) name: String,
    /// Above 0 in a column that only a wide table shows.
    #[serde(default)]
    pub(super) priority: i32,
}

#[derive(Deserialize)]
pub(super) struct Entry {
    pub(super) cells: Vec<Value>,
    /// In a Table, only its metadata.
    #[serde(default)]
    pub(super) object: Value,
}

impl Query {
    pub(super) fn of(arguments: &Arguments) -> Result<Self> {
        let (kind, name) = match (arguments.kind.split_once('/'), arguments.name.as_deref()) {
            (None, name) => (&*arguments.kind, name),
            (Some((kind, name)), None) => (kind, Some(name)),
            (Some(_), Some(_)) => bail!("give one name, as KIND/NAME or KIND NAME"),
        };
        ensure!(!kind.is_empty() && !kind.contains(','), "give one kind at a time");
        if let Some(name) = name {
            let is_valid = !name.is_empty() && lifted::names::path_segment(name).is_ok();
            ensure!(is_valid, "{name:?} cannot be an object's name");
            ensure!(
                !arguments.all_namespaces && arguments.selector.is_none(),
                "a name cannot be combined with --all-namespaces or --selector"
            );
        }
        Ok(Self {
            kind: kind.to_owned(),
            name: name.map(str::to_owned),
            namespace: arguments.namespace.clone(),
            all_namespaces: arguments.all_namespaces,
            selector: arguments.selector.clone(),
            as_table: matches!(arguments.output, None | Some(Output::Wide)),
            timeout: arguments.timeout,
        })
    }

    /// `None` if the member does not serve the kind.
    pub(super) async fn ask(&self, member: &Client) -> Result<Option<Answer>> {
        let catalog = Catalog::fetch_within(member, self.timeout).await?;
        let Some(kind) = catalog.named(&self.kind) else {
            let may_have_it = |api: &&String| {
                let group = api.split('/').next().unwrap_or_default();
                !self.kind.contains('.') || self.kind.ends_with(&format!(".{group}"))
            };
            return match catalog.unavailable().iter().find(may_have_it) {
                Some(api) => bail!("cannot tell whether it serves {:?}: {api} is down", self.kind),
                None => Ok(None),
            };
        };
        let namespace = self.namespace.as_deref().unwrap_or(member.default_namespace());
        let namespace = (kind.namespaced && !self.all_namespaces).then_some(namespace);
        let path = Request::new(DynamicObject::url_path(&kind.resource, namespace));
        let endpoint = Endpoint::new(member.clone(), kind.resource.clone());
        let mut answer = Answer::default();

        if let Some(name) = &self.name {
            match self.send(member, path.get(name, &GetParams::default())?).await {
                Err(error) if error.is_not_found() => {}
                object => answer.take(object?, |object| vec![object], &endpoint)?,
            }
            return Ok(Some(answer));
        }
        let mut parameters = ListParams::default().limit(PAGE_SIZE);
        parameters.label_selector.clone_from(&self.selector);
        loop {
            let page = self.send(member, path.list(&parameters)?).await?;
            let next = page["metadata"]["continue"].as_str().filter(|token| !token.is_empty());
            parameters.continue_token = next.map(str::to_owned);
            answer.take(page, |page| elements(page, "items"), &endpoint)?;
            if parameters.continue_token.is_none() {
                return Ok(Some(answer));
            }
        }
    }

    async fn send(
        &self,
        member: &Client,
        mut request: http::Request<Vec<u8>>,
    ) -> Result<Value, RequestError> {
        if self.as_table {
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static(TABLE_IF_POSSIBLE));
        }
        Ok(serde_json::from_str(&within(self.timeout, member.request_text(request)).await?)?)
    }
}

impl Answer {
    /// Adds a Table's rows, or else the `objects` in `body`, with their names as the only column.
    fn take(
        &mut self,
        body: Value,
        objects: fn(Value) -> Vec<Value>,
        kind: &Endpoint,
    ) -> Result<()> {
        if body["apiVersion"] == "meta.k8s.io/v1" && body["kind"] == "Table" {
            let malformed = "its table is malformed";
            self.columns = Vec::deserialize(&body["columnDefinitions"]).context(malformed)?;
            for row in elements(body, "rows") {
                self.entries.push(Entry::deserialize(row).context(malformed)?);
            }
            return Ok(());
        }
        self.columns = vec![Column { name: "Name".to_owned(), priority: 0 }];
        for mut object in objects(body) {
            kind.add_type(&mut object);
            self.entries.push(Entry { cells: vec![object["metadata"]["name"].clone()], object });
        }
        Ok(())
    }
}

fn elements(mut body: Value, field: &str) -> Vec<Value> {
    match body.get_mut(field).map(Value::take) {
        Some(Value::Array(elements)) => elements,
        _ => Vec::new(),
    }
}
