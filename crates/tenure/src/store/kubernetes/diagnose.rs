//! What `tenure doctor` checks of Kubernetes.

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tenure_core::rules::Stored;

use super::api::Api;
use super::clock::SECOND;
use crate::basis::Finding;

const VERBS: [&str; 6] = ["get", "list", "watch", "create", "update", "delete"];

pub async fn diagnose(api: &Api) -> Stored<Vec<Finding>> {
    let version: Value = api.ask("/version", None).await?;
    let (access, version) = (&api.access, version["gitVersion"].as_str().unwrap_or_default());
    let (server, namespace, origin) = (access.address(), &access.namespace, access.origin());
    let store = format!("Kubernetes {version} at {server}, namespace {namespace}, by {origin}");
    let tls = match access.is_verified {
        true => Finding::ok("tls", "the server's certificate is verified"),
        false => Finding::warning(
            "tls",
            "the kubeconfig does not have the server's certificate verified",
            "use https and a certificate-authority, without insecure-skip-tls-verify",
        ),
    };
    Ok(vec![Finding::ok("store", store), grants(api).await?, tls, clock(api)])
}

async fn grants(api: &Api) -> Stored<Finding> {
    let allowed = try_join_all(VERBS.map(|verb| may(api, verb))).await?;
    let lacking = VERBS.into_iter().zip(allowed).filter(|(_, allowed)| !allowed);
    let lacking = lacking.map(|(verb, _)| verb).collect::<Vec<_>>().join(", ");
    let advice = format!("add to the Role's verbs for leases in coordination.k8s.io: {lacking}");
    Ok(match lacking.as_str() {
        "" => Finding::ok("grants", "the user may do all that Tenure needs"),
        "watch" => Finding::warning("grants", "the user may not watch leases, so it polls", advice),
        _ => Finding::problem("grants", format!("the user may not {lacking} leases"), advice),
    })
}

async fn may(api: &Api, verb: &str) -> Stored<bool> {
    let review = json!({"spec": {"resourceAttributes": {
        "namespace": api.access.namespace,
        "group": "coordination.k8s.io",
        "resource": "leases",
        "verb": verb,
    }}});
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    Ok(api.ask::<Value>(path, Some(&review)).await?["status"]["allowed"] == true)
}

fn clock(api: &Api) -> Finding {
    match api.clock.lead().abs() / SECOND {
        0 => Finding::ok("clock", "the server's agrees with this host's"),
        seconds => Finding::warning(
            "clock",
            format!("the server's differs from this host's by {seconds} s or more"),
            "synchronise them: leases stay safe, but who is overdue is known only to a second",
        ),
    }
}
