//! Which store, cluster and label: from options, variables, the config file and defaults.

use std::env::VarError;
use std::fmt::Display;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fs};

use tenure::{Cluster, Name, Store};

use crate::args::Global;
use crate::config::{ConfigFile, read, user_folder};
use crate::failure::{Failure, Result};
use crate::log;

/// Not `Debug`: the URL may hold a password.
pub struct Settings {
    pub store: String,
    pub cluster: Name,
    pub label: Name,
    pub json: bool,
    /// The config file that the user named, as a command can read it again from any folder.
    pub named_config: Option<PathBuf>,
    pub file: ConfigFile,
}

impl Settings {
    pub fn resolve(global: &Global) -> Result<Self> {
        let config = or_variable(global.config.clone(), "TENURE_CONFIG")?;
        let cluster = or_variable(global.cluster.clone(), "TENURE_CLUSTER")?;
        let label = or_variable(global.id.clone(), "TENURE_ID")?;
        let named_config = config.as_deref().map(rereadable);
        let file = ConfigFile::load(config.as_deref())?;
        let store = match (or_variable(global.store.clone(), "TENURE_STORE")?, &file.store) {
            (Some(store), _) => locate(&store, Path::new("."))?,
            (None, Some(store)) => locate(store, file.folder())?,
            (None, None) => default_store()?,
        };
        let host = || Name::new(rustix::system::uname().nodename().to_string_lossy());
        let label = label.or(file.id.clone()).map_or_else(host, Ok);
        let cluster = cluster.or(file.cluster.clone()).map_or_else(|| Name::new("default"), Ok);
        Ok(Self {
            store,
            cluster: cluster.map_err(Failure::usage)?,
            label: label.map_err(|_| Failure::usage("this host has no name; give --id"))?,
            json: global.json,
            named_config,
            file,
        })
    }

    /// Who the cluster's history says asked: `user@label`.
    pub fn operator(&self) -> Name {
        let user = std::env::var("SUDO_USER").or_else(|_| whoami::username()).unwrap_or_default();
        Name::new(format!("{user}@{}", self.label.as_str())).unwrap_or_else(|_| self.label.clone())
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

/// A pipe can be read only once, so an empty file stands in for it.
fn rereadable(path: &Path) -> PathBuf {
    path.canonicalize().ok().filter(|path| path.is_file()).unwrap_or_else(|| "/dev/null".into())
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
    log::info(format!("using {url}, which covers this host only, and only this user"));
    Ok(url)
}
