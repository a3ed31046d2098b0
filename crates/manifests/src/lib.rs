//! Reads Kubernetes manifests as `kubectl -f` does, for the commands that take files.
//!
//! [`files`] lists what a path stands for, and [`read`] turns one file into objects. A file holds
//! YAML documents or a stream of JSON values, in UTF-8 or, after a byte order mark, UTF-16.
//! [`embedded`] reads and writes the YAML inside a string of an object.
//! An error gives a line and never quotes a value, since the file may hold Secrets.

mod documents;
pub mod embedded;
mod error;
mod files;
mod yaml;

use std::io::Read;

use serde_json::Value;

use documents::Document;
pub use error::{Error, Problem};
pub use files::files;

/// The most that one file may hold, and the most that its anchors and aliases may copy.
const MAX_MIB: usize = 16;
const MAX_BYTES: usize = MAX_MIB << 20;
/// How deeply values may nest. serde_json stops at the same depth.
const MAX_DEPTH: usize = 127;

/// The objects in one file.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Contents {
    /// The objects, in order, with each List replaced by its items.
    pub manifests: Vec<Manifest>,
    /// Text that kubectl drops in silence, and so is dropped here too.
    pub ignored: Vec<Ignored>,
}

/// One object, and where it is in its file.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Manifest {
    /// A JSON object. It may lack any field, even `kind`.
    pub object: Value,
    /// The line on which its document starts, from 1.
    pub line: usize,
    /// Its document's number among those that are not empty, from 1.
    pub document: usize,
    /// Its number among the items of a List, from 1.
    pub item: Option<usize>,
}

/// Text that has no effect.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ignored {
    /// The line that shows it, from 1.
    pub line: usize,
    /// What is dropped, and why.
    pub reason: String,
}

/// Reads every object from `input`, which may hold at most 16 MiB.
pub fn read(input: impl Read) -> Result<Contents, Error> {
    let mut bytes = Vec::new();
    input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        return Err(Error::TooLarge);
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);

    let mut contents = Contents::default();
    let documents = documents::parse(&text, &mut contents.ignored)?;
    let documents = (documents.into_iter()).filter(|document| !document.value.is_null());
    for (number, Document { value, line }) in (1..).zip(documents) {
        let objects = objects(value).map_err(|problem| problem.at(line))?;
        let manifests = objects.into_iter().map(|(item, object)| Manifest {
            object,
            line,
            document: number,
            item,
        });
        contents.manifests.extend(manifests);
    }
    Ok(contents)
}

/// A document's objects, numbered if it is a List. Anything with `items` is one.
fn objects(document: Value) -> Result<Vec<(Option<usize>, Value)>, Problem> {
    let Value::Object(mut list) = document else {
        return Err(Problem::NotAnObject);
    };
    let items = match list.remove("items") {
        None => return Ok(vec![(None, list.into())]),
        Some(Value::Null) => Vec::new(),
        Some(Value::Array(items)) => items,
        Some(_) => return Err(Problem::MalformedList),
    };
    let list = Value::from(list);
    let item_kind = list["kind"].as_str().map(|kind| kind.trim_end_matches("List"));
    let numbered = (1..).zip(items).map(|(number, mut item)| {
        if !item.is_object() || item["items"].is_array() {
            return Err(Problem::MalformedList);
        }
        // The API server leaves these out of the items of a typed list.
        if item["kind"].is_null() && item["apiVersion"].is_null() {
            item["kind"] = item_kind.into();
            item["apiVersion"] = list["apiVersion"].clone();
        }
        Ok((Some(number), item))
    });
    numbered.collect()
}
