//! Just enough of URLs to point one at another address or database.

use anyhow::{Context, Result};

/// The parts of `scheme://credentials@address/path?query`, each with its punctuation but the address.
pub(crate) struct Url<'a> {
    pub scheme: &'a str,
    pub credentials: &'a str,
    pub address: &'a str,
    pub path: &'a str,
    pub query: &'a str,
}

impl<'a> Url<'a> {
    pub fn parse(url: &'a str) -> Result<Self> {
        let (scheme, rest) = url.split_at(url.find("://").context("expected a URL")? + 3);
        let (rest, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (credentials, address) =
            authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        Ok(Self { scheme, credentials, address, path, query })
    }

    pub fn join(&self) -> String {
        [self.scheme, self.credentials, self.address, self.path, self.query].concat()
    }
}

/// The database that a URL names. Text that is no URL is taken to be a name already.
pub fn database_name(url_or_name: &str) -> &str {
    Url::parse(url_or_name).map_or(url_or_name, |url| url.path.trim_start_matches('/'))
}

/// The same server and role as in `url`, with another database, given by its name or URL.
pub fn with_database(url: &str, database: &str) -> Result<String> {
    Ok(Url { path: &format!("/{}", database_name(database)), ..Url::parse(url)? }.join())
}
