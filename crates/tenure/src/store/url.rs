//! Which store a URL names.

use std::sync::Arc;

use super::misconfigured;
use crate::basis::Basis;
use crate::{StoreError, StoreKind};

/// Parts of the names of libpq's options whose values are secret.
const SECRET_OPTIONS: [&str; 3] = ["password", "secret", "scram_"];

pub async fn open(url: &str) -> Result<Arc<dyn Basis>, StoreError> {
    let url = url.trim();
    let (scheme, rest) = split(url).ok_or_else(|| refusal("the store is not a URL"))?;
    // Only the scheme is shown, since the rest may hold a password.
    let kind = StoreKind::of_scheme(scheme)
        .ok_or_else(|| refusal(&format!("there is no '{scheme}' store")))?;
    match (kind.feature, rest) {
        #[cfg(feature = "sqlite")]
        ("sqlite", path) => Ok(Arc::new(super::sqlite::Sqlite::open(path).await?)),
        #[cfg(feature = "postgres")]
        ("postgres", _) => Ok(Arc::new(super::postgres::Postgres::open(url).await?)),
        #[cfg(feature = "etcd")]
        ("etcd", location) => Ok(Arc::new(super::etcd::open(location).await?)),
        #[cfg(feature = "kubernetes")]
        ("kubernetes", rest) => Ok(Arc::new(super::kubernetes::open(rest).await?)),
        #[cfg(feature = "mysql")]
        ("mysql", _) => Ok(Arc::new(super::mysql::MySql::open(url).await?)),
        #[cfg(feature = "zookeeper")]
        ("zookeeper", location) => Ok(Arc::new(super::zookeeper::open(location).await?)),
        #[cfg(feature = "kafka")]
        ("kafka", rest) => Ok(Arc::new(super::kafka::Kafka::open(rest).await?)),
        (feature, _) => {
            let message = format!("this build lacks {}; add the feature '{feature}'", kind.name);
            Err(misconfigured(message))
        }
    }
}

/// Errs on the side of yes, since a malformed URL is the likeliest to be shown.
pub fn may_hold_secret(url: &str) -> bool {
    let url = url.trim();
    let after_scheme = split(url).and_then(|(_, rest)| rest.strip_prefix("//"));
    let user = after_scheme.unwrap_or(url).rsplit_once('@').map_or("", |(user, _)| user);
    let decoded = percent_encoding::percent_decode_str(url).decode_utf8_lossy().to_lowercase();
    let is_path = url.starts_with("sqlite:") && after_scheme.is_none_or(|it| it.starts_with('/'));
    !is_path && (user.contains(':') || SECRET_OPTIONS.iter().any(|it| decoded.contains(it)))
}

/// The scheme and what follows it. libpq's `key=value` form has none, and counts as PostgreSQL.
fn split(url: &str) -> Option<(&str, &str)> {
    let end = url.find(|it: char| !it.is_ascii_alphanumeric() && !"+-_".contains(it))?;
    match url.split_at(end) {
        ("", _) => None,
        (_, rest) if rest.trim_start().starts_with('=') => Some(("postgres", url)),
        (scheme, rest) => Some((scheme, rest.strip_prefix(':')?)),
    }
}

fn refusal(cause: &str) -> StoreError {
    let servers = StoreKind::ALL.into_iter().filter(|kind| *kind != StoreKind::SQLITE);
    let servers = servers.map(|kind| format!("{}://", kind.schemes[0])).collect::<Vec<_>>();
    misconfigured(format!("{cause}; use sqlite:PATH, or a URL with one of {}", servers.join(" ")))
}
