//! Which store a URL names.

use std::sync::Arc;

use crate::basis::Basis;
use crate::{StoreError, StoreErrorKind};

/// Parts of the names of libpq's options whose values are secret.
const SECRET_OPTIONS: [&str; 3] = ["password", "secret", "scram_"];

pub async fn open(url: &str) -> Result<Arc<dyn Basis>, StoreError> {
    let url = url.trim();
    match kind(url) {
        #[cfg(feature = "sqlite")]
        Some(("sqlite", path)) => Ok(Arc::new(super::sqlite::Sqlite::open(path).await?)),
        #[cfg(feature = "postgres")]
        Some(("postgres" | "postgresql", _)) => {
            Ok(Arc::new(super::postgres::Postgres::open(url).await?))
        }
        // Only the scheme is shown, since the rest may hold a password.
        Some((scheme, _)) => Err(refusal(&format!("this build has no '{scheme}' store"))),
        None => Err(refusal("the store is not a URL")),
    }
}

/// Errs on the side of yes, since a malformed URL is the likeliest to be shown.
pub fn may_hold_secret(url: &str) -> bool {
    let url = url.trim();
    let after_scheme = kind(url).and_then(|(_, rest)| rest.strip_prefix("//"));
    let user = after_scheme.unwrap_or(url).rsplit_once('@').map_or("", |(user, _)| user);
    let decoded = percent_encoding::percent_decode_str(url).decode_utf8_lossy().to_lowercase();
    let is_path = url.starts_with("sqlite:") && after_scheme.is_none_or(|it| it.starts_with('/'));
    !is_path && (user.contains(':') || SECRET_OPTIONS.iter().any(|it| decoded.contains(it)))
}

/// The scheme and what follows it. libpq's `key=value` form has none, and counts as PostgreSQL.
fn kind(url: &str) -> Option<(&str, &str)> {
    let end = url.find(|it: char| !it.is_ascii_alphanumeric() && !"+-_".contains(it))?;
    match url.split_at(end) {
        ("", _) => None,
        (_, rest) if rest.trim_start().starts_with('=') => Some(("postgres", url)),
        (scheme, rest) => Some((scheme, rest.strip_prefix(':')?)),
    }
}

fn refusal(cause: &str) -> StoreError {
    let message = format!("{cause}; use sqlite:PATH or postgres://USER@HOST/DATABASE");
    StoreError::new(StoreErrorKind::Config, message)
}
