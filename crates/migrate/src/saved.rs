//! The copies that a migration keeps, each in a Secret of the hub's namespace. A Cluster may hold a
//! proxy's password, and all of them together may be too much for one object.

use flotilla_api::{
    Metadata, keys,
    names::{self, HUB_NAMESPACE},
};
use flotilla_runtime::{Edit, Endpoint, ObjectKey, RequestError};
use k8s_openapi::{
    ByteString,
    api::core::v1::{Namespace, Secret},
};
use kube::Client;
use serde_json::{Value, json};

use crate::{
    Error,
    installation::{Kind, name_of, text},
};

/// Its value is the kind of the saved object.
const LABEL: &str = "flotilla.dev/saved";
const ENTRY: &str = "object.json";

/// What the server that holds an object says of it, and so does not carry over to another.
const SERVER_FIELDS: [&str; 5] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];

/// Creates the hub's namespace, which Karmada does not know to keep from the members.
pub(crate) async fn make_room(client: &Client) -> Result<(), Error> {
    let labels = json!({keys::SYSTEM_LABEL: "true", keys::SKIP_AUTO_PROPAGATION_LABEL: "true"});
    let namespace = json!({"metadata": {"name": HUB_NAMESPACE, "labels": labels}});
    let applied = Endpoint::of::<Namespace>(client).apply(&namespace).await;
    applied.map(drop).map_err(Error::cannot(format!("write the namespace {HUB_NAMESPACE}")))
}

/// Saves an object, in place of any earlier copy.
pub(crate) async fn save(client: &Client, kind: Kind, object: &Value) -> Result<(), Error> {
    let (name, mut object) = (name_of(object), object.clone());
    set_metadata(&mut object, "managedFields", &Value::Null);
    let secret = json!({
        "metadata": {
            "namespace": HUB_NAMESPACE,
            "name": names::valid(format!("saved-{}-{name}", kind.name().to_lowercase())),
            "labels": {LABEL: kind.name()},
        },
        "data": {ENTRY: ByteString(object.to_string().into_bytes())},
    });
    let applied = Endpoint::of::<Secret>(client).apply(&secret).await;
    applied.map(drop).map_err(Error::cannot(format!("save the {} {name}", kind.name())))
}

/// Puts back every saved object of a kind.
pub(crate) async fn restore_all(client: &Client, kind: Kind) -> Result<(), Error> {
    for object in load(client, kind).await? {
        restore(client, kind, &object).await?;
    }
    Ok(())
}

/// Puts back the Clusters of these names, each after `adapt`, and their status.
pub(crate) async fn restore_clusters(
    client: &Client,
    names: &[String],
    adapt: fn(&mut Value),
) -> Result<(), Error> {
    let mut clusters = load(client, Kind::Cluster).await?;
    for name in names {
        let cluster = clusters.iter_mut().find(|cluster| name_of(cluster) == name);
        let cluster = cluster.ok_or_else(|| Error::Unsaved(name.clone()))?;
        adapt(cluster);
        let stored = restore(client, Kind::Cluster, cluster).await?;
        // Without its list of APIs, the scheduler would move everything off it.
        if cluster["status"].is_object() && stored["status"] != cluster["status"] {
            let version = text(&stored["metadata"]["resourceVersion"]);
            let edit = Edit::Status(version, cluster["status"].clone());
            let edited = Kind::Cluster.endpoint(client).edit(&ObjectKey::global(name), edit).await;
            edited.map_err(Error::cannot(format!("restore the status of the Cluster {name}")))?;
        }
    }
    Ok(())
}

/// Deletes every copy, and gives whether there was any.
pub(crate) async fn discard(client: &Client) -> Result<bool, Error> {
    let discarded = async {
        let secrets = secrets(client, LABEL.to_owned()).await?;
        for Secret { metadata, .. } in &secrets {
            Endpoint::of::<Secret>(client).delete(&ObjectKey::of(metadata), metadata.uid()).await?;
        }
        Ok(!secrets.is_empty())
    };
    discarded.await.map_err(Error::cannot("delete the saved objects"))
}

async fn load(client: &Client, kind: Kind) -> Result<Vec<Value>, Error> {
    let decode = |secret: Secret| {
        let bytes = secret.data.unwrap_or_default().remove(ENTRY).unwrap_or_default().0;
        Ok(Value::Object(serde_json::from_slice(&bytes)?))
    };
    let secrets = secrets(client, format!("{LABEL}={}", kind.name())).await;
    (secrets.and_then(|secrets| secrets.into_iter().map(decode).collect()))
        .map_err(Error::cannot(format!("read the saved {}s", kind.name())))
}

async fn secrets(client: &Client, selector: String) -> Result<Vec<Secret>, RequestError> {
    Endpoint::of::<Secret>(client).list_labelled(Some(HUB_NAMESPACE), Some(selector)).await
}

async fn restore(client: &Client, kind: Kind, saved: &Value) -> Result<Value, Error> {
    let (endpoint, key) = (kind.endpoint(client), ObjectKey::of_json(saved));
    let written = async {
        match endpoint.get::<Value>(&key).await? {
            Some(live) => endpoint.replace(&in_place_of(saved, &live)).await,
            None => endpoint.create(&in_place_of(saved, &Value::Null)).await,
        }
    };
    written.await.map_err(Error::cannot(format!("restore the {} {key}", kind.name())))
}

/// The saved object with the identity of `live`, which is null if there is none.
fn in_place_of(saved: &Value, live: &Value) -> Value {
    let mut object = saved.clone();
    for field in SERVER_FIELDS {
        set_metadata(&mut object, field, &live["metadata"][field]);
    }
    object
}

/// Null removes the field.
fn set_metadata(object: &mut Value, field: &str, value: &Value) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove(field);
        metadata.extend((!value.is_null()).then(|| (field.to_owned(), value.clone())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restored_object_has_the_saved_content_and_the_present_identity() {
        let saved = json!({"metadata": {"name": "a", "uid": "1", "resourceVersion": "2", "finalizers": ["f"]}, "spec": 1});
        let live = json!({"metadata": {"name": "a", "uid": "3", "labels": {"b": "c"}}, "spec": 2});
        let mut expected = json!({"metadata": {"name": "a", "finalizers": ["f"]}, "spec": 1});
        assert_eq!(in_place_of(&saved, &Value::Null), expected);
        expected["metadata"]["uid"] = "3".into();
        assert_eq!(in_place_of(&saved, &live), expected);
    }
}
