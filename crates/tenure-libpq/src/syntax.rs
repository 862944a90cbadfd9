//! The two notations of a connection string: URL and `key=value`.
//!
//! A password with an unescaped separator spills into whatever follows it. Strings that look like that are refused,
//! even where libpq would go on, because the spilled part would be shown as a host or a database.

use percent_encoding::percent_decode_str;

use crate::ParseError;
use crate::options::{Options, known};

pub(crate) fn parse(text: &str) -> Result<Options, ParseError> {
    match text.strip_prefix("postgres://").or_else(|| text.strip_prefix("postgresql://")) {
        Some(url) => parse_url(url),
        None => parse_pairs(text),
    }
}

fn check_value(name: &str, value: &str) -> Result<(), ParseError> {
    if value.contains('\0') {
        return Err(ParseError::new(format!("{name} contains a zero byte")));
    }
    let hides_password = value.contains("://") || value.to_ascii_lowercase().contains("password=");
    if hides_password && !is_secret(name) && !matches!(name, "options" | "oauth_issuer") {
        return Err(ParseError::new(format!(
            "the value of {name} seems to include a URL or another option"
        )));
    }
    Ok(())
}

fn is_secret(name: &str) -> bool {
    matches!(
        name,
        "password"
            | "sslpassword"
            | "oauth_client_secret"
            | "scram_client_key"
            | "scram_server_key"
    )
}

/// Stores one option. `may_be_secret` says that `name` could be the tail of a password.
fn store(
    options: &mut Options,
    name: &str,
    value: String,
    may_be_secret: bool,
) -> Result<(), ParseError> {
    let is_word =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    match known(name) {
        Some(name) => {
            check_value(name, &value)?;
            options.set(name, value);
        }
        None if name == "requiressl" => {
            options.set("sslmode", if value.starts_with('1') { "require" } else { "prefer" })
        }
        None if may_be_secret => {
            return Err(ParseError::new(
                "an unknown option follows the password; correct it, or quote or percent-encode the password",
            ));
        }
        None if is_word => return Err(ParseError::new(format!("unknown option \"{name}\""))),
        None => return Err(neither_notation()),
    }
    Ok(())
}

fn neither_notation() -> ParseError {
    ParseError::new(
        "expected a postgres:// URL or key=value pairs, with 'quotes' around a value that has spaces",
    )
}

fn stray_at_sign() -> ParseError {
    ParseError::new(
        "the URL has an @ out of place; in a user, password or database write @ as %40 and / as %2F",
    )
}

fn parse_url(url: &str) -> Result<Options, ParseError> {
    let (credentials, rest) =
        url.split_once('@').filter(|(before, _)| !before.contains('/')).unwrap_or(("", url));
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let starts_query =
        |tail: &str| tail.split_once('=').is_some_and(|(name, _)| known(name).is_some());
    if location.contains('@') || credentials.split(['?', '&']).skip(1).any(starts_query) {
        return Err(stray_at_sign());
    }
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (authority, database) = location.split_once('/').unwrap_or((location, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) =
        authority.split(',').map(split_port).collect::<Result<_, _>>()?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut options = Options::default();
    for (name, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ] {
        if !value.is_empty() {
            store(&mut options, name, decode(value)?, false)?;
        }
    }
    parse_query(query, &mut options)
        .map_err(|error| if query.contains('@') { stray_at_sign() } else { error })?;
    Ok(options)
}

fn split_port(host: &str) -> Result<(&str, &str), ParseError> {
    let Some(bracketed) = host.strip_prefix('[') else {
        return Ok(host.split_once(':').unwrap_or((host, "")));
    };
    match bracketed.split_once(']') {
        Some((address, "")) if !address.is_empty() => Ok((address, "")),
        Some((address, port)) if !address.is_empty() && port.starts_with(':') => {
            Ok((address, &port[1..]))
        }
        _ => Err(ParseError::new("write an IPv6 address in a URL as [address] or [address]:port")),
    }
}

fn parse_query(query: &str, options: &mut Options) -> Result<(), ParseError> {
    let mut after_secret = false;
    for pair in query.split_terminator('&') {
        let (name, value) = pair.split_once('=').filter(|(_, value)| !value.contains('=')).ok_or_else(|| {
            ParseError::new("each URL parameter needs exactly one =; inside a value write = as %3D and & as %26")
        })?;
        let (name, value) = (decode(name)?, decode(value)?);
        if name == "ssl" && value == "true" {
            options.set("sslmode", "require");
        } else {
            store(options, &name, value, after_secret)?;
        }
        after_secret = is_secret(&name);
    }
    Ok(())
}

fn decode(text: &str) -> Result<String, ParseError> {
    let is_escape = |tail: &str| tail.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !text.split('%').skip(1).all(is_escape) {
        return Err(ParseError::new(
            "the URL has a % without two hexadecimal digits; write % itself as %25",
        ));
    }
    let decoded = percent_decode_str(text).decode_utf8();
    decoded
        .map(Into::into)
        .map_err(|_| ParseError::new("the URL has percent-encoded bytes that are not UTF-8"))
}

fn parse_pairs(text: &str) -> Result<Options, ParseError> {
    let mut options = Options::default();
    let mut rest = text.trim_ascii_start();
    let mut after_secret = false;
    while !rest.is_empty() {
        let (name, tail) = rest.split_once('=').ok_or_else(neither_notation)?;
        let (name, tail) = (name.trim_ascii_end(), tail.trim_ascii_start());
        let (value, after) = take_value(tail)?;
        store(&mut options, name, value, after_secret)?;
        let cleanly_quoted = tail.starts_with('\'')
            && after.starts_with(char::is_whitespace)
            && !after.contains('\'');
        after_secret = is_secret(name) && !cleanly_quoted;
        rest = after.trim_ascii_start();
    }
    Ok(options)
}

/// Splits one value, quoted or bare, from the text after it.
fn take_value(text: &str) -> Result<(String, &str), ParseError> {
    let quoted = text.starts_with('\'');
    let mut characters = text[usize::from(quoted)..].chars();
    let mut value = String::new();
    loop {
        match characters.next() {
            None if quoted => return Err(ParseError::new("a quoted value has no closing quote")),
            None => break,
            Some('\'') if quoted => break,
            Some(space) if !quoted && space.is_ascii_whitespace() => break,
            Some('\\') => value.extend(characters.next()),
            Some(other) => value.push(other),
        }
    }
    Ok((value, characters.as_str()))
}
