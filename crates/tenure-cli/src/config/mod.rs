//! The config file.

mod cron;
mod placement;
mod queues;
mod service;
mod text;
mod values;

use std::collections::BTreeMap;
use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, de};
use tenure::Name;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use self::cron::CronConfig;
pub use self::service::ServiceConfig;
pub use self::text::{pasted_character, read, read_unnamed};
pub use self::values::Span;
use crate::failure::{Failure, Result};
use crate::http::HttpConfig;
use crate::listening::Table;
use crate::stomp::StompConfig;

const SYSTEM_CONFIG: &str = "/etc/tenure/config.toml";

/// Not `Debug`: the URL may hold a password.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigFile {
    pub store: Option<String>,
    pub cluster: Option<Name>,
    pub id: Option<Name>,
    /// What services can ask of this node.
    #[serde(default)]
    pub labels: BTreeMap<Name, Name>,
    /// Read by [`ConfigFile::services`], so that a slip in one keeps no other command from working.
    #[serde(default, rename = "service")]
    _services: de::IgnoredAny,
    #[serde(default, rename = "cron")]
    _cron: de::IgnoredAny,
    #[serde(default)]
    pub http: Table<HttpConfig>,
    #[serde(default)]
    pub stomp: Table<StompConfig>,
    /// Read by [`ConfigFile::groups`].
    queues: Option<toml::Value>,
    #[serde(skip)]
    path: PathBuf,
    #[serde(skip)]
    text: String,
}

impl ConfigFile {
    /// The `named` file, or else the usual one, or else an empty one.
    pub fn load(named: Option<&Path>) -> Result<Self> {
        let own =
            user_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("config.toml"));
        // A file that cannot be examined counts as present: passing it over could change the store.
        let absent = [ErrorKind::NotFound, ErrorKind::NotADirectory];
        let present =
            |path: &PathBuf| !path.symlink_metadata().is_err_and(|it| absent.contains(&it.kind()));
        let usual = || own.into_iter().chain([PathBuf::from(SYSTEM_CONFIG)]).find(present);
        let Some(path) = named.map(Path::to_owned).or_else(usual) else {
            return Ok(Self::default());
        };
        // The parser would keep the CR of each line in a string of several lines.
        let source = Self { text: read(&path)?.replace("\r\n", "\n"), path, ..Self::default() };
        let file: Self = source.parse()?;
        Ok(Self { path: source.path, text: source.text, ..file })
    }

    pub fn services(&self) -> Result<BTreeMap<Name, Spanned<ServiceConfig>>> {
        #[derive(Deserialize)]
        struct Services {
            #[serde(default)]
            service: BTreeMap<Name, Spanned<ServiceConfig>>,
        }
        self.parse().map(|Services { service }| service)
    }

    pub fn cron(&self) -> Result<CronConfig> {
        #[derive(Deserialize)]
        struct Cron {
            #[serde(default)]
            cron: CronConfig,
        }
        self.parse().map(|Cron { cron }| cron)
    }

    fn parse<T: de::DeserializeOwned>(&self) -> Result<T> {
        // Only the message is shown, since the line may hold a password.
        let refuse = |error: &toml::de::Error, key: &str| {
            self.refusal(error.span().map_or(0, |span| span.start), key, error.message())
        };
        let document = toml::Deserializer::parse(&self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let (salvaged, _) = DeTable::parse_recoverable(&self.text);
            refuse(&error, &self.key_at(salvaged.get_ref(), offset).unwrap_or_default())
        })?;
        serde_path_to_error::deserialize(document).map_err(|error| {
            let keys = error.path().iter().map(ToString::to_string);
            let keys = keys.filter(|key| key != "?" && !key.starts_with("$__serde_spanned"));
            refuse(error.inner(), &keys.collect::<Vec<_>>().join("."))
        })
    }

    /// The key whose value has a slip at the byte `offset`, with the tables that it is in.
    fn key_at(&self, table: &DeTable<'_>, offset: usize) -> Option<String> {
        table.iter().find_map(|(key, value)| {
            let name = key.get_ref();
            if let DeValue::Table(inner) = value.get_ref() {
                return self.key_at(inner, offset).map(|inner| format!("{name}.{inner}"));
            }
            let between = self.text.get(key.span().end..offset)?;
            let is_there = !between.contains('\n') || offset <= value.span().end;
            // A stray line may be a secret, and one in base64 ends in '='.
            let rest = self.text[key.span().end..].lines().next()?;
            let is_key = rest.trim_start().starts_with('=') && !rest.trim_matches('=').is_empty();
            (is_there && is_key).then(|| name.to_string())
        })
    }

    /// The file that was read, if any.
    pub fn path(&self) -> Option<&Path> {
        Some(self.path.as_path()).filter(|path| !path.as_os_str().is_empty())
    }

    /// What its relative paths start from.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// A key that a running node cannot change, and that differs in `other`.
    pub fn fixed_key_changed_in(&self, other: &Self) -> Option<&'static str> {
        let changes = [
            ("store", self.store != other.store),
            ("cluster", self.cluster != other.cluster),
            ("id", self.id != other.id),
            ("queues", self.queues != other.queues),
        ];
        let own = changes.into_iter().find_map(|(key, changed)| changed.then_some(key));
        own.or_else(|| self.http.fixed_key_changed_in(&other.http))
            .or_else(|| self.stomp.fixed_key_changed_in(&other.stomp))
    }

    /// Blames `key`, which is at the byte `offset`.
    pub fn refusal(&self, offset: usize, key: &str, cause: impl std::fmt::Display) -> Failure {
        let line = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        let pasted = self.text.lines().nth(line - 1).and_then(pasted_character).unwrap_or_default();
        let key = if key.is_empty() { String::new() } else { format!("{key}: ") };
        Failure::usage(format!("{}:{line}: {key}{cause}{pasted}", self.path.display()))
    }
}

pub fn user_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let chosen = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(in_home)))?.join("tenure"))
}
