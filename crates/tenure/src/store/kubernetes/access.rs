//! The URL, and the files from which the server and the credentials come.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use kube::config::{Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use tenure_core::rules::Stored;

use super::errors;
use super::place::is_dns_name;
use crate::store::misconfigured;

/// It covers the TLS handshake too.
const CONNECT_TIME: Duration = Duration::from_secs(4);

const FORM: &str = "kubernetes://[NAMESPACE][?kubeconfig=PATH][&context=NAME]";

/// Which API server to use, as whom, and where in it. Only the credentials can change later: a
/// `kubectl config use-context` must not move a running member to another store.
#[derive(Clone)]
pub struct Access {
    /// The kubeconfig files and their context, or `None` for the pod's service account.
    files: Option<(Vec<PathBuf>, String)>,
    pub server: http::Uri,
    pub namespace: String,
    pub is_verified: bool,
}

#[derive(Default)]
struct Url {
    namespace: Option<String>,
    kubeconfig: Option<String>,
    context: Option<String>,
}

impl Access {
    /// `rest` is what follows the scheme.
    pub fn find(rest: &str) -> Stored<Self> {
        let url = Url::parse(rest)?;
        let files = url.kubeconfigs()?.map(|paths| {
            let context = url.context.or(read(&paths)?.current_context);
            let context = context.filter(|it| !it.is_empty()).ok_or_else(|| {
                misconfigured("the kubeconfig has no current context; name one with ?context=NAME")
            });
            context.map(|context| (paths, context))
        });
        let files = files.transpose()?;
        let found = load(files.as_ref())?;
        let namespace = url.namespace.unwrap_or_else(|| found.default_namespace.trim().to_owned());
        if namespace.len() > 63 || namespace.contains('.') || !is_dns_name(&namespace) {
            // It is not shown, since it could be a user and a password.
            return Err(misconfigured(format!(
                "a namespace is at most 63 lower-case letters, digits and hyphens, and the server \
                 comes from a kubeconfig; use {FORM}"
            )));
        }
        let is_verified =
            found.cluster_url.scheme_str() == Some("https") && !found.accept_invalid_certs;
        Ok(Self { files, server: found.cluster_url, namespace, is_verified })
    }

    /// The server's host and port.
    pub fn address(&self) -> &str {
        let authority = self.server.authority().map_or("", |authority| authority.as_str());
        authority.rsplit('@').next().unwrap_or_default()
    }

    /// Where the credentials come from, for people.
    pub fn origin(&self) -> String {
        match &self.files {
            Some((_, context)) => format!("the kubeconfig's context '{context}'"),
            None => "the pod's service account".to_owned(),
        }
    }

    /// Reads the credentials as they are now. It blocks, since they may come from a program.
    pub fn connect(&self) -> Stored<Client> {
        let mut found = load(self.files.as_ref())?;
        if found.cluster_url != self.server {
            return Err(misconfigured("the kubeconfig now names another server; restart Tenure"));
        }
        // kube reads a token's file again each minute, but cannot send one that ends in a newline.
        let user = &mut found.auth_info;
        if let Some(Ok(token)) = user.token_file.as_ref().map(fs::read_to_string)
            && token.trim() != token
        {
            user.token = Some(token.trim().into());
        }
        (found.default_retry, found.connect_timeout) = (false, Some(CONNECT_TIME));
        found.proxy_url = None;
        Client::try_from(found).map_err(|error| errors::of_client(self, &error))
    }
}

impl Url {
    fn parse(rest: &str) -> Stored<Self> {
        let rest = rest.strip_prefix("//").ok_or_else(|| misconfigured(format!("use {FORM}")))?;
        let (namespace, options) = rest.split_once('?').unwrap_or((rest, ""));
        let namespace = Some(namespace.trim_end_matches('/')).filter(|it| !it.is_empty());
        let mut url = Self { namespace: namespace.map(String::from), ..Self::default() };
        for option in options.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let slot = match name {
                "kubeconfig" => &mut url.kubeconfig,
                "context" => &mut url.context,
                _ => return Err(misconfigured(format!("there is no option '{name}'; use {FORM}"))),
            };
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            if value.is_empty() || slot.replace(value).is_some() {
                return Err(misconfigured(format!("the option '{name}' takes one value")));
            }
        }
        Ok(url)
    }

    /// The files to merge, or `None` for the pod's service account.
    fn kubeconfigs(&self) -> Stored<Option<Vec<PathBuf>>> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let (paths, absence) = if let Some(path) = &self.kubeconfig {
            (vec![PathBuf::from(path)], format!("there is no kubeconfig '{path}'"))
        } else if let Some(list) = variable("KUBECONFIG") {
            (env::split_paths(&list).collect(), "KUBECONFIG names no file that exists".to_owned())
        } else if variable("KUBERNETES_SERVICE_HOST").is_some() && self.context.is_none() {
            return Ok(None);
        } else {
            let absence = "there is no ~/.kube/config; set KUBECONFIG, or add ?kubeconfig=PATH";
            (Vec::from_iter(env::home_dir().map(|it| it.join(".kube/config"))), absence.to_owned())
        };
        let paths = paths.into_iter().filter(|path| path.try_exists().unwrap_or(true));
        let paths: Vec<_> = paths.filter_map(|path| std::path::absolute(path).ok()).collect();
        if paths.is_empty() { Err(misconfigured(absence)) } else { Ok(Some(paths)) }
    }
}

fn read(paths: &[PathBuf]) -> Stored<Kubeconfig> {
    paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
        Kubeconfig::read_from(path).and_then(|next| merged.merge(next)).map_err(|error| {
            let cause = match error {
                // The parser quotes the lines around a mistake, and one may hold a token.
                KubeconfigError::Parse(error) => error.location().map_or_else(
                    || "it is malformed".to_owned(),
                    |place| format!("line {} is malformed", place.line()),
                ),
                KubeconfigError::ReadConfig(error, _) => error.to_string(),
                other => other.to_string(),
            };
            misconfigured(format!("cannot read the kubeconfig '{}': {cause}", path.display()))
        })
    })
}

fn load(files: Option<&(Vec<PathBuf>, String)>) -> Stored<Config> {
    let Some((paths, context)) = files else {
        return Config::incluster().map_err(|error| {
            misconfigured(format!("cannot use the pod's service account; is it mounted? {error}"))
        });
    };
    let mut file = read(paths)?;
    let chosen = file.contexts.iter().find(|it| it.name == *context);
    let chosen = chosen.and_then(|it| it.context.as_ref());
    let chosen = chosen
        .ok_or_else(|| misconfigured(format!("the kubeconfig has no context '{context}'")))?;
    let mut clusters = file.clusters.iter().filter(|it| it.name == chosen.cluster);
    if clusters.any(|it| it.cluster.as_ref().is_some_and(|it| it.proxy_url.is_some())) {
        return Err(misconfigured(
            "the kubeconfig has a proxy-url, and Tenure only connects directly",
        ));
    }
    file.current_context = Some(context.clone());
    Config::try_from(file).map_err(|error| {
        misconfigured(format!("cannot use the kubeconfig's context '{context}': {error}"))
    })
}
