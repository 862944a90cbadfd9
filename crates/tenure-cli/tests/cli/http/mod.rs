//! HTTP, on real processes that listen on loopback.

mod access;
pub mod client;
mod configuring;
mod contract;
mod events;
mod exclusion;
mod limits;
mod members;
mod operating;
mod probes;

use crate::harness::Site;

const ADMIN: &str = "admin-secret-0123456789";
const READER: &str = "reader-secret-0123456789";

/// An inline token `ops` and a token `dashboard` from a file.
fn tokens(site: &Site) -> String {
    site.write(".config/tenure/reader.token", format!("{READER}\n"));
    format!(
        "[http.token.ops]\nrole = 'admin'\nsecret = '{ADMIN}'\n\
         [http.token.dashboard]\nrole = 'read-only'\nfile = 'reader.token'\n"
    )
}

fn configure(site: &Site, text: &str) {
    site.write(".config/tenure/config.toml", text);
}

fn encoded(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}
