//! A Lease object, and the document in it. What Tenure does not know of it is written back as it was.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::election::Spec;
use super::place::{PREFIX, Place};
use crate::store::documents::{Document, Found};

const BODY: &str = "tenure.dev/body";
/// An annotation on the objects that Tenure created.
const CREATED: &str = "tenure.dev/created";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Object {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<Revision>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// The server keeps them when a write leaves them out.
    #[serde(skip_serializing, rename = "managedFields")]
    _managed_fields: IgnoredAny,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// A `resourceVersion`, which is the number of a commit.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Revision(i64);

impl TryFrom<String> for Revision {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let number = text.parse().ok().filter(|number| (0..1 << 52).contains(number));
        number.map(Self).ok_or("a resourceVersion is not a number that fits in a token")
    }
}

impl From<Revision> for String {
    fn from(revision: Revision) -> Self {
        revision.0.to_string()
    }
}

impl Metadata {
    pub fn revision(&self) -> i64 {
        self.resource_version.map_or(0, |revision| revision.0)
    }
}

impl Object {
    pub fn new(name: &str) -> Self {
        let mut object = Self::default();
        object.metadata.name = name.to_owned();
        object.metadata.annotations.insert(CREATED.to_owned(), "true".to_owned());
        object
    }

    /// The object from which `found` was made.
    pub fn behind(found: &Found) -> Option<Self> {
        let stamp = &found.document.as_ref()?.stamp;
        Some(serde_json::from_str(stamp).expect("a stamp is an object"))
    }

    pub fn body(&self) -> &[u8] {
        self.metadata.annotations.get(BODY).map_or(&[], |body| body.as_bytes())
    }

    pub fn document(&self) -> Document {
        let stamp = serde_json::to_string(self).expect("it has only text for keys");
        Document { body: self.body().to_vec(), revision: self.metadata.revision(), stamp }
    }

    pub fn fill(&mut self, place: &Place<'_>, body: &[u8]) {
        let body = String::from_utf8_lossy(body).into_owned();
        self.metadata.annotations.insert(BODY.to_owned(), body);
        place.mark(self);
    }

    /// Takes out all that is Tenure's. Says whether the object can go too.
    pub fn empty(&mut self, place: &Place<'_>) -> bool {
        let Metadata { labels, annotations, rest, .. } = &mut self.metadata;
        let was_created = annotations.contains_key(CREATED);
        labels.retain(|name, _| !name.starts_with(PREFIX));
        annotations.retain(|name, _| !name.starts_with(PREFIX));
        let is_bare =
            labels.is_empty() && annotations.is_empty() && !rest.contains_key("ownerReferences");
        let is_ours = !place.is_shared || (was_created && is_bare);
        is_ours && self.spec.is_unused() && !rest.contains_key("finalizers")
    }
}
