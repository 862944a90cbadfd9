//! What a failed request means.

use std::error::Error;

use http::StatusCode;
use kube::client::AuthError;
use serde::Deserialize;

use super::access::Access;
use crate::store::misconfigured;
use crate::{StoreError, StoreErrorKind};

/// The body of a refusal. A proxy's has none of it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    kind: String,
}

impl Status {
    pub fn of(body: &[u8]) -> Self {
        serde_json::from_slice(body).unwrap_or_default()
    }

    pub fn is_about_a_lease(&self) -> bool {
        self.details.kind == "leases"
    }
}

pub fn of_status(access: &Access, code: StatusCode, status: &Status, is_read: bool) -> StoreError {
    let (server, origin, said) = (access.address(), access.origin(), &status.message);
    let kind = match code.as_u16() {
        401 => {
            return misconfigured(format!(
                "Kubernetes at {server} refused the credentials of {origin}"
            ));
        }
        // A quota, a policy and a namespace that is being deleted give this code too.
        403 if said.contains(" cannot ") => {
            return misconfigured(format!(
                "missing rights: {said}; Tenure needs a Role to get, list, watch, create, update \
                 and delete leases"
            ));
        }
        404 if status.details.kind == "namespaces" => {
            return misconfigured(format!(
                "there is no namespace '{}'; create it",
                access.namespace
            ));
        }
        404 => {
            return misconfigured(format!(
                "unsupported server version: {server} has no Leases of coordination.k8s.io/v1, \
                 which came with Kubernetes 1.14"
            ));
        }
        429 => StoreErrorKind::Unreachable,
        500.. if is_read => StoreErrorKind::Unreachable,
        500.. => StoreErrorKind::Unknown,
        _ => StoreErrorKind::Refused,
    };
    StoreError::new(kind, format!("Kubernetes at {server} answered {code}: {said}"))
}

pub fn of_client(access: &Access, error: &kube::Error) -> StoreError {
    let (server, origin) = (access.address(), access.origin());
    let chain: Vec<_> =
        std::iter::successors(Some(error as &dyn Error), |&it| it.source()).collect();
    let unusable =
        |cause: &str| misconfigured(format!("cannot use the credentials of {origin}: {cause}"));
    // The output of a credential plugin holds the secret.
    match chain.iter().find_map(|it| it.downcast_ref()) {
        Some(AuthError::AuthExecRun { out, .. }) => {
            return unusable(&format!("its plugin ended with {}", out.status));
        }
        Some(AuthError::AuthExecParse(_)) => return unusable("its plugin printed no credential"),
        Some(other) => return unusable(&other.to_string()),
        None => {}
    }
    let cause = chain[chain.len() - 1].to_string();
    let is_unsent = chain.iter().any(|it| it.to_string().contains("(Connect)"));
    match error {
        kube::Error::RustlsTls(_) | kube::Error::InferKubeconfig(_) => unusable(&error.to_string()),
        _ if cause.contains("certificate") || cause.contains("Certificate") => {
            misconfigured(format!("TLS with Kubernetes at {server} failed: {cause}"))
        }
        _ if is_unsent => StoreError::new(
            StoreErrorKind::Unreachable,
            format!("cannot reach Kubernetes at {server}: {cause}"),
        ),
        _ => StoreError::new(
            StoreErrorKind::Unknown,
            format!("lost the connection to Kubernetes at {server}: {cause}"),
        ),
    }
}
