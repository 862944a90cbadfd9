//! A `[service.NAME]` table.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use tenure::Name;
use tenure::node::{Policy, Restarts, Rules, SingletonOptions};

use super::placement::with_placement;
use super::values::{Span, positive};
use crate::supervise::{self, HealthCheck, Plan};

with_placement! {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    pub struct ServiceConfig {
        command: Program,
        #[serde(default, deserialize_with = "directory")]
        directory: Option<PathBuf>,
        #[serde(default, deserialize_with = "variables")]
        env: Vec<(OsString, OsString)>,
        #[serde(default)]
        policy: Policy,
        restarts: Option<u32>,
        #[serde(default, deserialize_with = "positive")]
        restart_delay: Option<Duration>,
        stop_timeout: Option<Span>,
        health: Option<Program>,
        #[serde(default, deserialize_with = "positive")]
        health_interval: Option<Duration>,
        #[serde(default, deserialize_with = "positive")]
        health_timeout: Option<Duration>,
        health_failures: Option<NonZeroU32>,
    }
}

/// A program with its arguments, or one line for the shell.
struct Program(Vec<OsString>);

impl ServiceConfig {
    pub fn rules(&self) -> Rules {
        Rules { policy: self.policy, ..self.placement() }
    }

    pub fn restarts(&self) -> Restarts {
        let usual = Restarts::default();
        Restarts {
            in_place: self.restarts.unwrap_or(usual.in_place),
            delay: self.restart_delay.unwrap_or(usual.delay),
        }
    }

    /// What to run under the lease `name` of `duration`. Relative paths start from `folder`.
    pub fn plan(
        &self,
        name: &Name,
        duration: Duration,
        folder: &Path,
    ) -> Result<Plan, &'static str> {
        let (interval, timeout, failures) =
            (self.health_interval, self.health_timeout, self.health_failures);
        if self.health.is_none() && (interval.or(timeout).is_some() || failures.is_some()) {
            return Err("has health settings, but no `health` command");
        }
        let check = |Program(command): &Program| HealthCheck {
            command: command.clone(),
            interval,
            timeout,
            failures,
        };
        let mut plan = Plan::new(
            name.clone(),
            self.command.0.clone(),
            duration,
            self.health.as_ref().map(check),
        );
        let usual = SingletonOptions::default().stop_timeout;
        plan.policy.stop_timeout = Some(self.stop_timeout.map_or(usual, |Span(timeout)| timeout));
        plan.directory = self.directory.as_ref().map(|directory| folder.join(directory).into());
        plan.environment.clone_from(&self.env);
        Ok(plan)
    }
}

impl<'de> Deserialize<'de> for Program {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let words = match toml::Value::deserialize(from)? {
            toml::Value::String(line) if !line.trim().is_empty() => supervise::shell(line.into()),
            toml::Value::Array(words) => {
                let words = words.iter().map(|word| word.as_str().map(OsString::from));
                words.collect::<Option<_>>().unwrap_or_default()
            }
            _ => Vec::new(),
        };
        let has_nul = words.iter().any(|word| word.as_encoded_bytes().contains(&0));
        if words.first().is_none_or(|program| program.is_empty()) || has_nul {
            let expected =
                r#"write a list of strings, such as ["./relay", "-v"], or one line for the shell"#;
            return Err(de::Error::custom(expected));
        }
        Ok(Self(words))
    }
}

fn directory<'de, D: Deserializer<'de>>(from: D) -> Result<Option<PathBuf>, D::Error> {
    match String::deserialize(from)? {
        path if path.is_empty() || path.contains('\0') => Err(de::Error::custom("name a folder")),
        path => Ok(Some(path.into())),
    }
}

fn variables<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<(OsString, OsString)>, D::Error> {
    // Read loosely, so that no complaint repeats a value, which may be a secret.
    let toml::Value::Table(table) = toml::Value::deserialize(from)? else {
        return Err(de::Error::custom(r#"write a table, such as { MODE = "fast" }"#));
    };
    let variable = |(name, value): (String, toml::Value)| match value.as_str() {
        _ if name.is_empty() || name.contains(['=', '\0']) => {
            Err("a variable's name cannot be empty or contain '='".to_owned())
        }
        _ if name.starts_with("TENURE_") => Err(format!("{name} is for Tenure to set")),
        Some(value) if !value.contains('\0') => Ok((name.into(), value.into())),
        _ => Err(format!("write the value of {name} as a string in quotes")),
    };
    table.into_iter().map(variable).collect::<Result<_, _>>().map_err(de::Error::custom)
}
