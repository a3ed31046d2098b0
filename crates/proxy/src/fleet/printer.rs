//! The form in which a client wants objects: whole, as their metadata, or as the rows of a Table.

use std::sync::Arc;

use http::header::ACCEPT;
use serde_json::{Value, json};

use super::{
    inquiry::{Inquiry, View},
    json::Json,
    names::{self, Place},
    query::parameter,
};
use crate::call::Call;

const META: &str = "meta.k8s.io/v1";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Objects,
    Metadata,
    Table { has_objects: bool },
}

/// One object, from a list or a watch.
pub(super) struct Item {
    pub(super) object: Json,
    /// Its row, if it came in a Table.
    pub(super) cells: Vec<Value>,
    pub(super) columns: Arc<[Value]>,
    /// `None` for the hub.
    pub(super) place: Option<Arc<Place>>,
}

/// Gives the objects of all sources one form.
pub(super) struct Printer {
    form: Form,
    api_version: String,
    kind: String,
    names_clusters: bool,
    /// The first source's, since members of other versions may have others.
    columns: Option<Arc<[Value]>>,
}

impl Form {
    /// The client's first choice among those in JSON.
    pub(super) fn asked_in(call: &Call) -> Self {
        let accepted = call.headers.get(ACCEPT).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let mut choices = accepted.split(',').filter(|it| !it.contains("v=v1beta1"));
        match choices.find(|it| it.trim().starts_with("application/json")) {
            Some(choice) if choice.contains("as=Table") => Self::Table {
                has_objects: parameter(call, "includeObject").is_some_and(|it| it == "Object"),
            },
            Some(choice) if choice.contains("as=PartialObjectMetadata") => Self::Metadata,
            _ => Self::Objects,
        }
    }

    pub(super) fn is_table(self) -> bool {
        matches!(self, Self::Table { .. })
    }

    /// What to ask a source for. An aggregated API need not know Tables.
    pub(super) fn accept(self) -> &'static str {
        if self.is_table() {
            "application/json;as=Table;v=v1;g=meta.k8s.io,application/json"
        } else {
            "application/json"
        }
    }
}

impl Item {
    pub(super) fn cell(&mut self, column: &str) -> Option<&mut Value> {
        self.cells.get_mut(self.columns.iter().position(|it| it["name"] == column)?)
    }
}

impl Printer {
    pub(super) fn new(inquiry: &Inquiry) -> Self {
        Self {
            form: inquiry.form,
            api_version: names::api_version(&inquiry.target),
            kind: inquiry.kind.clone(),
            names_clusters: !matches!(inquiry.view, View::Member(_)),
            columns: None,
        }
    }

    pub(super) fn adopt(&mut self, columns: &Arc<[Value]>) {
        if self.columns.is_none() && !columns.is_empty() {
            self.columns = Some(columns.clone());
        }
    }

    /// A list's text up to its first entry. [`END`](Self::END) follows the last.
    pub(super) fn begin_list(&self, metadata: &Value) -> Vec<u8> {
        let (api_version, kind, entries) = match self.form {
            Form::Objects => {
                (&*self.api_version, format!("{}List", self.kind), r#""items""#.to_owned())
            }
            Form::Metadata => {
                (META, "PartialObjectMetadataList".to_owned(), r#""items""#.to_owned())
            }
            Form::Table { .. } => (
                META,
                "Table".to_owned(),
                format!(r#""columnDefinitions":{},"rows""#, self.heading()),
            ),
        };
        let (api_version, kind) = (json!(api_version), json!(kind));
        format!(r#"{{"kind":{kind},"apiVersion":{api_version},"metadata":{metadata},{entries}:["#)
            .into()
    }

    pub(super) const END: &[u8] = b"]}\n";

    /// An entry of a list.
    pub(super) fn entry(&self, mut item: Item) -> Json {
        match self.form {
            Form::Objects => item.object,
            Form::Metadata => metadata_of(item.object),
            Form::Table { has_objects } => {
                let mut cells: Vec<Value> = match &self.columns {
                    Some(columns) => {
                        let names =
                            columns.iter().map(|it| it["name"].as_str().unwrap_or_default());
                        names
                            .map(|name| item.cell(name).map(Value::take).unwrap_or_default())
                            .collect()
                    }
                    None => vec![item.object.get(&["metadata", "name"]).unwrap_or_default()],
                };
                if self.names_clusters {
                    cells.insert(1, item.place.as_ref().map_or("<hub>", |it| &it.cluster).into());
                }
                let object = if has_objects { item.object } else { metadata_of(item.object) };
                Json::object([("cells", Json::of(&cells)), ("object", object)])
            }
        }
    }

    /// An object by itself, as the answer to a read or in a watch's event.
    pub(super) fn single(&mut self, mut item: Item) -> Json {
        if !self.form.is_table() {
            return self.entry(self.typed(item));
        }
        self.adopt(&item.columns);
        let version: Value = item.object.get(&["metadata", "resourceVersion"]).unwrap_or_default();
        Json::object([
            ("apiVersion", Json::of(&META)),
            ("kind", Json::of(&"Table")),
            ("metadata", Json::of(&json!({"resourceVersion": version}))),
            ("columnDefinitions", Json::of(&self.heading())),
            ("rows", Json::Array(vec![self.entry(item)])),
        ])
    }

    /// The entries of a built-in kind's list do not say what they are.
    pub(super) fn typed(&self, mut item: Item) -> Item {
        item.object.set(&["apiVersion"], &self.api_version);
        item.object.set(&["kind"], &self.kind);
        item
    }

    fn heading(&self) -> Value {
        let column = |name: &str, format: &str| json!({"name": name, "type": "string", "format": format, "description": "", "priority": 0});
        let mut columns =
            self.columns.as_deref().map_or_else(|| vec![column("Name", "name")], <[Value]>::to_vec);
        if self.names_clusters {
            columns.insert(1, column("Cluster", ""));
        }
        columns.into()
    }
}

fn metadata_of(mut object: Json) -> Json {
    Json::object([
        ("apiVersion", Json::of(&META)),
        ("kind", Json::of(&"PartialObjectMetadata")),
        ("metadata", object.remove(&["metadata"]).unwrap_or_default()),
    ])
}
