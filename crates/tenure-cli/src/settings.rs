//! Which store, cluster and label: from options, variables, the config file and defaults.

use std::env::VarError;
use std::fmt::Display;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fs};

use serde::Deserialize;
use tenure::{Cluster, Name, Store};

use crate::args::Global;
use crate::failure::{Failure, Result};
use crate::log;

const SYSTEM_CONFIG: &str = "/etc/tenure/config.toml";

/// The most that is read of a config file, or of a file with a URL.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Not `Debug`: the URL may hold a password.
pub struct Settings {
    pub store: String,
    pub cluster: Name,
    pub label: Name,
    pub json: bool,
    /// The config file that the user named, as a command can read it again from any folder.
    pub named_config: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    store: Option<String>,
    cluster: Option<Name>,
    id: Option<Name>,
}

impl Settings {
    pub fn resolve(global: Global) -> Result<Self> {
        let config = or_variable(global.config, "TENURE_CONFIG")?;
        let cluster = or_variable(global.cluster, "TENURE_CLUSTER")?;
        let label = or_variable(global.id, "TENURE_ID")?;
        let named_config = config.as_deref().map(rereadable);
        let (folder, file) = load_config(config)?;
        let store = match (or_variable(global.store, "TENURE_STORE")?, file.store) {
            (Some(store), _) => locate(&store, Path::new("."))?,
            (None, Some(store)) => locate(&store, &folder)?,
            (None, None) => default_store()?,
        };
        let host = || Name::new(rustix::system::uname().nodename().to_string_lossy());
        let label = label.or(file.id).map_or_else(host, Ok);
        let cluster = cluster.or(file.cluster).map_or_else(|| Name::new("default"), Ok);
        Ok(Self {
            store,
            cluster: cluster.map_err(Failure::usage)?,
            label: label.map_err(|_| Failure::usage("this host has no name; give --id"))?,
            json: global.json,
            named_config,
        })
    }

    pub async fn open(&self) -> Result<Cluster> {
        Ok(Store::open(&self.store).await?.cluster(&self.cluster)?)
    }
}

/// An empty variable is refused: taken as unset, it could move this host to a store of its own.
fn or_variable<T: FromStr<Err: Display>>(option: Option<T>, variable: &str) -> Result<Option<T>> {
    let refuse = |cause: &dyn Display| Failure::usage(format!("{variable}: {cause}"));
    match (option, env::var(variable)) {
        (option @ Some(_), _) | (option, Err(VarError::NotPresent)) => Ok(option),
        (None, Err(VarError::NotUnicode(_))) => Err(refuse(&"it is not UTF-8")),
        (None, Ok(text)) if text.is_empty() => Err(refuse(&"it is empty; set it or unset it")),
        (None, Ok(text)) => text.parse().map(Some).map_err(|error| refuse(&error)),
    }
}

/// The config file in force, and its folder.
fn load_config(named: Option<PathBuf>) -> Result<(PathBuf, ConfigFile)> {
    let own = user_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("config.toml"));
    // A file that cannot be examined counts as present: passing it over could change the store.
    let absent = [ErrorKind::NotFound, ErrorKind::NotADirectory];
    let present =
        |path: &PathBuf| !path.symlink_metadata().is_err_and(|it| absent.contains(&it.kind()));
    let usual = || own.into_iter().chain([PathBuf::from(SYSTEM_CONFIG)]).find(present);
    let Some(path) = named.or_else(usual) else { return Ok(Default::default()) };
    let text = read(&path)?;
    // Only the message is shown, since the line may hold a password.
    let file = toml::from_str(&text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = before.filter(|&byte| byte == b'\n').count() + 1;
        let pasted = text.lines().nth(line - 1).and_then(pasted_character).unwrap_or_default();
        Failure::usage(format!("{}:{line}: {}{pasted}", path.display(), error.message()))
    })?;
    Ok((path.parent().unwrap_or(&path).to_owned(), file))
}

/// Points out what a web page or a word processor puts in a line, and the eye passes over.
fn pasted_character(line: &str) -> Option<String> {
    line.chars().find_map(|character| {
        let kind = match character {
            '\u{2018}'..='\u{201f}' => "a curly quote",
            '\u{200b}' | '\u{feff}' => "an invisible character",
            _ if character.is_whitespace() && !character.is_ascii() => "an unusual space",
            _ => return None,
        };
        Some(format!("; the line has {kind} (U+{:04X})", u32::from(character)))
    })
}

/// A pipe can be read only once, so an empty file stands in for it.
fn rereadable(path: &Path) -> PathBuf {
    path.canonicalize().ok().filter(|path| path.is_file()).unwrap_or_else(|| "/dev/null".into())
}

fn read(path: &Path) -> Result<String> {
    let name = path.to_string_lossy();
    let is_misplaced_url = name.contains(['@', '=']) && Store::url_may_hold_secret(&name);
    let name = if is_misplaced_url { "a file name that looks like a URL" } else { &name };
    let refuse = |cause: &dyn Display| Failure::usage(format!("{name}: {cause}"));
    let file = fs::File::open(path).map(|file| std::io::Read::take(file, MAX_FILE_BYTES + 1));
    match file.and_then(std::io::read_to_string) {
        Ok(text) if text.len() as u64 > MAX_FILE_BYTES => Err(refuse(&"it is larger than 1 MiB")),
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) => Err(refuse(&error)),
    }
}

/// Follows `@FILE`, and anchors a relative path at `base`, so that the URL means the same in a
/// command that changes its directory.
fn locate(store: &str, base: &Path) -> Result<String> {
    let store = match store.strip_prefix('@') {
        Some(file) => read(&base.join(file))?,
        None => store.to_owned(),
    };
    let store = store.trim();
    match store.strip_prefix("sqlite:").map(|path| path.strip_prefix("//").unwrap_or(path)) {
        // What the store refuses is left for it to explain.
        Some(path) if !path.is_empty() && !path.starts_with(['~', ':']) => {
            sqlite_url(&std::path::absolute(base.join(path))?)
        }
        _ => Ok(store.to_owned()),
    }
}

fn sqlite_url(path: &Path) -> Result<String> {
    let text = path.to_str().ok_or_else(|| Failure::usage("the store's path is not UTF-8"))?;
    Ok(format!("sqlite:{text}"))
}

fn default_store() -> Result<String> {
    let folder = user_folder("XDG_STATE_HOME", ".local/state")
        .ok_or_else(|| Failure::usage("this user has no home folder; give --store"))?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(|error| {
        Failure::usage(format!("cannot create {}: {error}; give --store", folder.display()))
    })?;
    let url = sqlite_url(&folder.join("store.db"))?;
    log::info(format!("using {url}, which covers this host only"));
    Ok(url)
}

fn user_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let chosen = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(in_home)))?.join("tenure"))
}
