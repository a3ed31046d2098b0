use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use json_patch::{AddOperation, PatchOperation, TestOperation};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Client, Resource,
    api::{
        ApiResource, DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams,
        PostParams, Preconditions, ValidationDirective,
    },
    core::{PartialObjectMeta, Request as Builder},
};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, Error as _},
};
use serde_json::{Value, json, value::RawValue};

use crate::{Edit, ObjectKey, Request, RequestError, Selection, Server, within};

/// The field manager of every write.
pub const FIELD_MANAGER: &str = "flotilla";

const READ_DEADLINE: Duration = Duration::from_secs(20);
/// An API server gives a write 34 s, most of which its webhooks may take. Its verdict must reach us.
const WRITE_DEADLINE: Duration = Duration::from_secs(40);
/// The API server's own limit. A page of large objects is as much work as hundreds of writes.
pub(crate) const PAGE_DEADLINE: Duration = Duration::from_mins(1);
/// A list must end before the server forgets its first page. One that has not begins again, with pages
/// this many times as long and so with fewer round trips.
pub(crate) const PAGE_GROWTH: u32 = 8;

/// One kind on one API server, in either scope. Every request has a deadline.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) client: Client,
    pub(crate) resource: Arc<ApiResource>,
}

impl Endpoint {
    /// The endpoint of a discovered kind.
    pub fn new(client: Client, resource: ApiResource) -> Self {
        Self { client, resource: Arc::new(resource) }
    }

    /// The endpoint of a kind known at compile time.
    pub fn of<K: Resource<DynamicType = ()>>(client: &Client) -> Self {
        Self::new(client.clone(), ApiResource::erase::<K>(&()))
    }

    /// The kind served here.
    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }

    /// Reads an object. `None` means the server said that this very object does not exist; a kind
    /// that is not served is an error, because it says nothing about the object.
    pub async fn get<T: DeserializeOwned>(
        &self,
        key: &ObjectKey,
    ) -> Result<Option<T>, RequestError> {
        found(self.send(Request::Get(key)).await, key)?.as_deref().map(parse).transpose()
    }

    /// Reads every object of the kind, in one namespace or in all.
    pub async fn list<T: DeserializeOwned>(
        &self,
        namespace: Option<&str>,
    ) -> Result<Vec<T>, RequestError> {
        self.list_labelled(namespace, None).await
    }

    /// Likewise, but only those that match a label selector in its text form.
    pub async fn list_labelled<T: DeserializeOwned>(
        &self,
        namespace: Option<&str>,
        selector: Option<String>,
    ) -> Result<Vec<T>, RequestError> {
        self.select(labelled(namespace, selector)).await
    }

    /// Likewise, but only those of a selection.
    pub async fn select<T: DeserializeOwned>(
        &self,
        selection: Selection,
    ) -> Result<Vec<T>, RequestError> {
        self.read_pages(selection, Builder::list).await
    }

    /// Likewise, from the server's cache, which may lag. Unless it has a recent etcd, the server otherwise
    /// reads and decodes the whole namespace to select a few.
    pub async fn select_cached<T: DeserializeOwned>(
        &self,
        selection: Selection,
    ) -> Result<Vec<T>, RequestError> {
        // With a limit, kube would leave the version out.
        let whole = |api: &Builder, parameters: &ListParams| {
            api.list(&ListParams { limit: None, ..parameters.clone() }.match_any())
        };
        self.read_pages(selection, whole).await
    }

    /// Like [`list_labelled`](Self::list_labelled), but the server sends only their metadata.
    pub async fn list_metadata(
        &self,
        namespace: Option<&str>,
        selector: Option<String>,
    ) -> Result<Vec<ObjectMeta>, RequestError> {
        let listed: Vec<PartialObjectMeta> =
            self.read_pages(labelled(namespace, selector), Builder::list_metadata).await?;
        Ok(listed.into_iter().map(|object| object.metadata).collect())
    }

    async fn read_pages<T: DeserializeOwned>(
        &self,
        Selection { namespace, labels, fields }: Selection,
        page: fn(&Builder, &ListParams) -> Result<Prepared, kube::core::request::Error>,
    ) -> Result<Vec<T>, RequestError> {
        let request = self.request(&ObjectKey::new(namespace.as_deref(), ""));
        let mut parameters = ListParams {
            label_selector: labels,
            field_selector: fields,
            ..ListParams::default().limit(500)
        };
        let mut objects = Vec::new();
        loop {
            let answer = self.client.request_text(page(&request, &parameters)?);
            let mut page: Value = match within(PAGE_DEADLINE, answer).await {
                Err(error) if error.is_expired() && parameters.continue_token.take().is_some() => {
                    parameters.limit = parameters.limit.and_then(|it| it.checked_mul(PAGE_GROWTH));
                    objects.clear();
                    continue;
                }
                answer => parse(&answer?)?,
            };
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                for item in items {
                    objects.push(T::deserialize(item)?);
                }
            }
            match page["metadata"]["continue"].as_str().filter(|token| !token.is_empty()) {
                Some(token) => parameters = parameters.continue_token(token),
                None => return Ok(objects),
            }
        }
    }

    /// Creates an object in the namespace that it names.
    pub async fn create(&self, object: &impl Serialize) -> Result<Value, RequestError> {
        parse(&self.send(Request::Create(serde_json::to_vec(object)?)).await?)
    }

    /// What the server would store on creating an object in `namespace`.
    pub async fn create_in_dry_run<T: DeserializeOwned>(
        &self,
        namespace: &str,
        object: &impl Serialize,
    ) -> Result<T, RequestError> {
        let parameters = PostParams { dry_run: true, field_manager: None };
        let request = self.request(&ObjectKey::namespaced(namespace, ""));
        let request = request.create(&parameters, serde_json::to_vec(object)?)?;
        parse(&within(PAGE_DEADLINE, self.client.request_text(request)).await?)
    }

    /// Replaces an object, if it is still at the resource version that it names.
    pub async fn replace(&self, object: &impl Serialize) -> Result<Value, RequestError> {
        parse(&self.send(Request::Replace(serde_json::to_vec(object)?)).await?)
    }

    /// Server-side apply, taking over any field that another manager holds.
    pub async fn apply(&self, object: &impl Serialize) -> Result<Value, RequestError> {
        parse(&self.send(Request::Apply(serde_json::to_vec(object)?)).await?)
    }

    /// Changes an existing object.
    pub async fn edit(&self, key: &ObjectKey, edit: Edit<'_>) -> Result<Value, RequestError> {
        parse(&self.send(Request::Edit(key, edit)).await?)
    }

    /// Merges `patch` into the object, if it is still at this version.
    pub async fn merge(&self, object: &ObjectMeta, patch: Value) -> Result<Value, RequestError> {
        let version = object.resource_version.as_deref().unwrap_or_default();
        self.edit(&ObjectKey::of(object), Edit::Merge(version, patch)).await
    }

    /// Merges `patch` into the object as long as it `qualifies`, reading it again after a conflict.
    /// Gives whether it did.
    pub async fn merge_if(
        &self,
        key: &ObjectKey,
        qualifies: impl Fn(&Value) -> bool,
        patch: &Value,
    ) -> Result<bool, RequestError> {
        const ATTEMPTS: u32 = 5;
        let mut attempt = 1;
        loop {
            let Some(object) = self.get::<Value>(key).await?.filter(&qualifies) else {
                return Ok(false);
            };
            let version = object["metadata"]["resourceVersion"].as_str().unwrap_or_default();
            match self.edit(key, Edit::Merge(version, patch.clone())).await {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => attempt += 1,
                outcome => return outcome.map(|_| true),
            }
        }
    }

    /// Deletes the object with this UID, and its dependents in the background. Returns the object
    /// if the server does, as it will while finalizers hold it. One that is gone is no error.
    pub async fn delete(&self, key: &ObjectKey, uid: &str) -> Result<Option<Value>, RequestError> {
        let answer = self.send(Request::Delete { key, uid, version: None }).await;
        removed(answer.and_then(|answer| lingering(answer, uid)))?.as_deref().map(parse).transpose()
    }

    /// Deletes the object only as it was at this resource version, so that a decision taken on a
    /// cached object holds for the real one. It is an error if the object has changed or gone.
    pub async fn delete_unchanged(
        &self,
        key: &ObjectKey,
        uid: &str,
        resource_version: &str,
    ) -> Result<Option<Value>, RequestError> {
        let answer =
            self.send(Request::Delete { key, uid, version: Some(resource_version) }).await?;
        lingering(answer, uid)?.as_deref().map(parse).transpose()
    }

    fn prepare(&self, request: Request<'_>) -> Result<Prepared, RequestError> {
        let (post, patch) = (post_parameters(), patch_parameters());
        Ok(match request {
            Request::Get(key) => self.request(key).get(&key.name, &GetParams::default()),
            Request::Create(json) => {
                let (key, body) = self.typed(json)?;
                self.request(&key).create(&post, body)
            }
            Request::Replace(json) => {
                let (key, body) = self.typed(json)?;
                self.request(&key).replace(&key.name, &post, body)
            }
            Request::Apply(json) => {
                let (key, body) = self.typed(json)?;
                let request =
                    self.request(&key).patch(&key.name, &patch.force(), &Patch::Apply(()));
                let body = String::from_utf8(body).map_err(serde_json::Error::custom)?;
                request.map(|request| request.map(|_| lifted::apply::escape_for_yaml(body).into()))
            }
            Request::ReplaceStatus(metadata, status) => {
                let (key, ApiResource { api_version, kind, .. }) =
                    (ObjectKey::of(metadata), self.resource());
                let body =
                    serde_json::to_vec(&StatusUpdate { api_version, kind, metadata, status })?;
                self.request(&key).replace_subresource("status", &key.name, &post, body)
            }
            Request::Edit(key, Edit::Merge(version, mut merge)) => {
                json_patch::merge(&mut merge, &json!({"metadata": {"resourceVersion": version}}));
                self.request(key).patch(&key.name, &patch, &Patch::Merge(merge))
            }
            Request::Edit(key, Edit::Set(uid, fields)) => {
                let pointer = "/metadata/uid".parse().map_err(serde_json::Error::custom)?;
                let same_object =
                    PatchOperation::Test(TestOperation { path: pointer, value: uid.into() });
                self.request(key).patch(&key.name, &patch, &json_patch(vec![same_object], fields)?)
            }
            Request::Edit(key, Edit::Status(version, status)) => {
                let fields =
                    vec![("/metadata/resourceVersion", version.into()), ("/status", status)];
                let operations = json_patch(Vec::new(), fields)?;
                self.request(key).patch_subresource("status", &key.name, &patch, &operations)
            }
            Request::Delete { key, uid, version } => {
                let (uid, resource_version) = (Some(uid.to_owned()), version.map(str::to_owned));
                let parameters = DeleteParams::background()
                    .preconditions(Preconditions { resource_version, uid });
                self.request(key).delete(&key.name, &parameters)
            }
        }?)
    }

    /// Adds `apiVersion` and `kind`, which list items and shared twin types lack.
    pub fn add_type(&self, object: &mut Value) {
        if let Some(fields) = object.as_object_mut() {
            fields.insert("apiVersion".to_owned(), self.resource.api_version.as_str().into());
            fields.insert("kind".to_owned(), self.resource.kind.as_str().into());
        }
    }

    /// An object's key, and its JSON as one of this kind. A tree is built only to change its kind.
    fn typed(&self, body: Vec<u8>) -> Result<(ObjectKey, Vec<u8>), serde_json::Error> {
        if let Ok(Heading { api_version, kind, metadata }) = serde_json::from_slice(&body)
            && (api_version, kind) == (&*self.resource.api_version, &*self.resource.kind)
        {
            let key = ObjectKey::new(metadata.namespace, metadata.name.unwrap_or_default());
            return Ok((key, body));
        }
        let mut object = serde_json::from_slice(&body)?;
        self.add_type(&mut object);
        Ok((ObjectKey::of_json(&object), serde_json::to_vec(&object)?))
    }

    pub(crate) fn request(&self, key: &ObjectKey) -> Builder {
        Builder::new(DynamicObject::url_path(&self.resource, key.namespace.as_deref()))
    }
}

impl Server for Endpoint {
    fn resource(&self) -> &ApiResource {
        &self.resource
    }

    fn send<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<String, RequestError>> {
        let deadline =
            if matches!(request, Request::Get(_)) { READ_DEADLINE } else { WRITE_DEADLINE };
        Box::pin(
            async move { within(deadline, self.client.request_text(self.prepare(request)?)).await },
        )
    }
}

fn labelled(namespace: Option<&str>, labels: Option<String>) -> Selection {
    Selection { namespace: namespace.map(str::to_owned), labels, fields: None }
}

/// A request that is ready to be sent.
pub(crate) type Prepared = http::Request<Vec<u8>>;

/// What an outgoing object says it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Heading<'a> {
    api_version: &'a str,
    kind: &'a str,
    #[serde(borrow)]
    metadata: Name<'a>,
}

#[derive(Deserialize)]
struct Name<'a> {
    namespace: Option<&'a str>,
    name: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StatusUpdate<'a> {
    api_version: &'a str,
    kind: &'a str,
    /// Whole, or the server would forget who manages each label.
    metadata: &'a ObjectMeta,
    status: Box<RawValue>,
}

/// The answer to a deletion, if it is the object with this UID.
pub(crate) fn lingering(answer: String, uid: &str) -> Result<Option<String>, RequestError> {
    let is_object = parse::<PartialObjectMeta>(&answer)?.metadata.uid.as_deref() == Some(uid);
    Ok(is_object.then_some(answer))
}

/// The answer to a read, unless it says that this very object does not exist.
pub(crate) fn found(
    answer: Result<String, RequestError>,
    key: &ObjectKey,
) -> Result<Option<String>, RequestError> {
    match answer {
        Err(error) if names_missing_object(&error, key) => Ok(None),
        answer => answer.map(Some),
    }
}

/// The outcome of a deletion, for which it is no error that the object is gone already.
pub(crate) fn removed<T>(
    outcome: Result<Option<T>, RequestError>,
) -> Result<Option<T>, RequestError> {
    match outcome {
        // A conflict here means that the name now belongs to another UID.
        Err(error) if error.is_not_found() || is_other_incarnation(&error) => Ok(None),
        outcome => outcome,
    }
}

/// Not left to kube, which logs the whole body when it cannot decode it, and it may be a Secret.
fn parse<T: DeserializeOwned>(body: &str) -> Result<T, RequestError> {
    Ok(serde_json::from_str(body)?)
}

/// By default the server parses a patch a second time, only for warnings that nobody would see.
fn patch_parameters() -> PatchParams {
    PatchParams {
        field_manager: Some(FIELD_MANAGER.to_owned()),
        field_validation: Some(ValidationDirective::Ignore),
        ..PatchParams::default()
    }
}

fn post_parameters() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), dry_run: false }
}

/// A patch of `operations`, and then one that sets each field.
fn json_patch(
    mut operations: Vec<PatchOperation>,
    fields: Vec<(&str, Value)>,
) -> Result<Patch<()>, serde_json::Error> {
    for (path, value) in fields {
        let path = path.parse().map_err(serde_json::Error::custom)?;
        operations.push(PatchOperation::Add(AddOperation { path, value }));
    }
    Ok(Patch::Json(json_patch::Patch(operations)))
}

fn names_missing_object(error: &RequestError, key: &ObjectKey) -> bool {
    let details = error.status().and_then(|status| status.details.as_ref());
    error.is_not_found() && details.is_some_and(|details| details.name == key.name)
}

fn is_other_incarnation(error: &RequestError) -> bool {
    error.is_conflict() && error.status().is_some_and(|status| status.message.contains("UID"))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use k8s_openapi::api::rbac::v1::Role;

    use super::*;

    #[tokio::test]
    async fn an_object_is_sent_as_the_endpoints_kind_whatever_it_calls_itself() {
        let unused =
            async |_| Ok::<_, Infallible>(http::Response::new(kube::client::Body::empty()));
        let roles = Endpoint::of::<Role>(&Client::new(tower::service_fn(unused), ""));
        for (kind, name) in [
            (json!("Role"), "a"),
            (json!("Twin"), "a"),
            (json!(null), "a"),
            (json!("Role"), "a\"b"),
        ] {
            let mut object = json!({
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": kind,
                "metadata": {"namespace": "shop", "name": name},
                "rules": [{"kind": "Inner"}],
            });
            let (key, body) = roles.typed(serde_json::to_vec(&object).unwrap()).unwrap();
            object["kind"] = "Role".into();
            assert_eq!(key, ObjectKey::namespaced("shop", name));
            assert_eq!(serde_json::from_slice::<Value>(&body).unwrap(), object);
        }
    }
}
