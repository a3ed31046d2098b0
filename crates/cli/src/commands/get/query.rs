//! Asking one member for a kind, by whatever name the user gave it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_proxy::{Place, unqualified};
use flotilla_runtime::{Catalog, Endpoint, RequestError, within};
use http::{HeaderValue, header::ACCEPT};
use kube::{
    Client, Resource,
    api::{DynamicObject, GetParams, ListParams, WatchParams},
    core::Request,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Arguments, Output};

/// An aggregated API need not know Tables.
const TABLE_IF_POSSIBLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io,application/json";
const PAGE_SIZE: u32 = 500;

#[expect(clippy::struct_excessive_bools, reason = "each stands for a flag")]
pub(super) struct Query {
    pub(super) kind: String,
    pub(super) name: Option<String>,
    /// The one that follows an `@` in the name.
    cluster: Option<String>,
    namespace: Option<String>,
    all_namespaces: bool,
    selector: Option<String>,
    as_table: bool,
    /// A row's name begins with its kind.
    shows_kind: bool,
    is_watched: bool,
    timeout: Duration,
}

/// One kind on one member.
pub(super) struct Collection {
    path: Request,
    pub(super) endpoint: Endpoint,
}

#[derive(Default)]
pub(super) struct Answer {
    pub(super) columns: Vec<Column>,
    pub(super) entries: Vec<Entry>,
    /// Where a watch goes on from.
    pub(super) version: String,
}

#[derive(Clone, Deserialize)]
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
    /// One for each kind and name on the command line.
    pub(super) fn all_of(arguments: &Arguments) -> Result<Vec<Self>> {
        let words = &arguments.words;
        let pairs: Vec<(&str, Option<&str>)> = if words.iter().any(|it| it.contains('/')) {
            let pairs =
                words.iter().map(|it| it.split_once('/').map(|(kind, name)| (kind, Some(name))));
            pairs
                .collect::<Option<_>>()
                .context("give every object as KIND/NAME, or the kinds and then the names")?
        } else {
            let (kinds, names) = words.split_first().context("give a kind")?;
            let names =
                || names.iter().map(|it| Some(&**it)).chain(names.is_empty().then_some(None));
            kinds.split(',').flat_map(|kind| names().map(move |name| (kind, name))).collect()
        };
        ensure!(
            !arguments.watch || pairs.len() == 1,
            "--watch takes one kind, and one name at most"
        );
        let has_several_kinds = pairs.windows(2).any(|it| it[0].0 != it[1].0);
        let query = |(kind, name)| {
            Ok(Self { shows_kind: has_several_kinds, ..Self::of(kind, name, arguments)? })
        };
        pairs.into_iter().map(query).collect()
    }

    fn of(kind: &str, name: Option<&str>, arguments: &Arguments) -> Result<Self> {
        ensure!(!kind.is_empty(), "a kind's name is missing");
        let (name, cluster) =
            name.and_then(unqualified).map_or((name, None), |(name, it)| (Some(name), Some(it)));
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
            cluster: cluster.map(|it| Place::from(it).cluster),
            namespace: arguments.namespace.clone(),
            all_namespaces: arguments.all_namespaces,
            selector: arguments.selector.clone(),
            as_table: matches!(arguments.output, None | Some(Output::Wide)),
            shows_kind: false,
            is_watched: arguments.watch,
            timeout: arguments.timeout,
        })
    }

    /// Those that it is meant for.
    pub(super) fn among<'a>(&'a self, clusters: &'a [String]) -> &'a [String] {
        if self.cluster.is_some() { self.cluster.as_slice() } else { clusters }
    }

    /// `None` if the member does not serve the kind.
    pub(super) async fn ask(&self, member: &Client) -> Result<Option<Answer>> {
        match self.locate(member).await? {
            Some(collection) => self.read(member, &collection).await.map(Some),
            None => Ok(None),
        }
    }

    /// Where the member serves the kind, if it does.
    pub(super) async fn locate(&self, member: &Client) -> Result<Option<Collection>> {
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
        Ok(Some(Collection { path, endpoint }))
    }

    pub(super) async fn read(
        &self,
        member: &Client,
        Collection { path, endpoint }: &Collection,
    ) -> Result<Answer> {
        let mut answer = Answer::default();
        if let Some(name) = self.name.as_ref().filter(|_| !self.is_watched) {
            match self.send(member, path.get(name, &GetParams::default())?).await {
                Err(error) if error.is_not_found() => {}
                object => answer.take(object?, |object| vec![object], endpoint)?,
            }
        } else {
            let mut parameters = ListParams::default().limit(PAGE_SIZE);
            (parameters.label_selector, parameters.field_selector) = self.selectors();
            loop {
                let page = self.send(member, path.list(&parameters)?).await?;
                let next = page["metadata"]["continue"].as_str().filter(|token| !token.is_empty());
                parameters.continue_token = next.map(str::to_owned);
                answer.take(page, |page| elements(page, "items"), endpoint)?;
                if parameters.continue_token.is_none() {
                    break;
                }
            }
        }
        let named =
            answer.columns.iter().position(|it| it.name == "Name").filter(|_| self.shows_kind);
        for name in answer.entries.iter_mut().filter_map(|it| it.cells.get_mut(named?)) {
            *name = format!(
                "{}/{}",
                endpoint.resource().kind.to_lowercase(),
                name.as_str().unwrap_or_default()
            )
            .into();
        }
        Ok(answer)
    }

    /// The request for the changes since a version.
    pub(super) fn watch(
        &self,
        collection: &Collection,
        version: &str,
    ) -> Result<http::Request<Vec<u8>>> {
        let mut parameters = WatchParams::default();
        (parameters.label_selector, parameters.field_selector) = self.selectors();
        Ok(self.in_form(collection.path.watch(&parameters, version)?))
    }

    fn selectors(&self) -> (Option<String>, Option<String>) {
        (self.selector.clone(), self.name.as_ref().map(|it| format!("metadata.name={it}")))
    }

    fn in_form(&self, mut request: http::Request<Vec<u8>>) -> http::Request<Vec<u8>> {
        if self.as_table {
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static(TABLE_IF_POSSIBLE));
        }
        request
    }

    async fn send(
        &self,
        member: &Client,
        request: http::Request<Vec<u8>>,
    ) -> Result<Value, RequestError> {
        Ok(serde_json::from_str(
            &within(self.timeout, member.request_text(self.in_form(request))).await?,
        )?)
    }
}

impl Answer {
    /// Adds a Table's rows, or else the `objects` in `body`, with their names as the only column.
    pub(super) fn take(
        &mut self,
        body: Value,
        objects: fn(Value) -> Vec<Value>,
        kind: &Endpoint,
    ) -> Result<()> {
        body["metadata"]["resourceVersion"]
            .as_str()
            .unwrap_or_default()
            .clone_into(&mut self.version);
        if body["apiVersion"] == "meta.k8s.io/v1" && body["kind"] == "Table" {
            let malformed = "its table is malformed";
            // A watch has them only in its first event.
            let columns = Option::<Vec<Column>>::deserialize(&body["columnDefinitions"])
                .context(malformed)?;
            if let Some(columns) = columns.filter(|it| !it.is_empty()) {
                self.columns = columns;
            }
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
