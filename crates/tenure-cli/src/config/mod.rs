//! The config file.

mod cron;
mod queues;
mod service;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use serde::{Deserialize, Deserializer, de};
use tenure::{Name, Store, parse_duration};
use toml::Spanned;

use self::cron::CronConfig;
pub use self::service::ServiceConfig;
use crate::failure::{Failure, Result};
use crate::http::HttpConfig;
use crate::listening::Table;
use crate::stomp::StompConfig;

const SYSTEM_CONFIG: &str = "/etc/tenure/config.toml";

/// The most that is read of a config file, or of a file with a secret.
const MAX_FILE_BYTES: u64 = 1 << 20;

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
        let document = toml::Deserializer::parse(&self.text).map_err(|error| refuse(&error, ""))?;
        serde_path_to_error::deserialize(document).map_err(|error| {
            let keys = error.path().iter().map(ToString::to_string);
            let keys = keys.filter(|key| key != "?" && !key.starts_with("$__serde_spanned"));
            refuse(error.inner(), &keys.collect::<Vec<_>>().join("."))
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

/// A duration as on the command line: `"500ms"`, or a number of seconds.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Span(pub Duration);

impl Span {
    fn read<E: de::Error>(value: &toml::Value) -> Result<Self, E> {
        let text = match value {
            toml::Value::String(text) => text.clone(),
            toml::Value::Integer(seconds) => seconds.to_string(),
            toml::Value::Float(seconds) => seconds.to_string(),
            _ => String::new(),
        };
        parse_duration(&text).map(Self).map_err(E::custom)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::read(&toml::Value::deserialize(from)?)
    }
}

/// Points out what a web page or a word processor puts in a line, and the eye passes over.
pub fn pasted_character(line: &str) -> Option<String> {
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

/// A small text file, without its byte-order mark.
pub fn read(path: &Path) -> Result<String> {
    let name = path.to_string_lossy();
    let is_misplaced_url = name.contains(['@', '=']) && Store::url_may_hold_secret(&name);
    let name = if is_misplaced_url { "a file name that looks like a URL" } else { &name };
    read_unnamed(path).map_err(|cause| Failure::usage(format!("{name}: {cause}")))
}

/// [`read`], for a path that may be a misplaced secret: the error leaves it out.
pub fn read_unnamed(path: &Path) -> Result<String, String> {
    let file = fs::File::open(path).map(|file| std::io::Read::take(file, MAX_FILE_BYTES + 1));
    match file.and_then(std::io::read_to_string) {
        Ok(text) if text.len() as u64 > MAX_FILE_BYTES => Err("it is larger than 1 MiB".into()),
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

pub fn user_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let chosen = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(in_home)))?.join("tenure"))
}
