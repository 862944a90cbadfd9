//! `serve`.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use tenure::node::{Node, NodeHandle, Service, SingletonOptions};
use tenure::queue::server::Queues;
use tenure::{Cluster, LeaseConfig, MemberOptions, Name};

use super::crontabs::{Loader, log_notice};
use crate::args::Serve;
use crate::config::ConfigFile;
use crate::crontab::Runner;
use crate::failure::{self, Failure, Result};
use crate::http::{Credentials, Listener};
use crate::settings::Settings;
use crate::signals::Signals;
use crate::supervise::Pack;
use crate::{log, output, stomp};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

struct Server<'a> {
    settings: &'a Settings,
    config: LeaseConfig,
    pack: Arc<Pack>,
    credentials: Credentials,
    crontabs: Loader,
    stomp: Option<stomp::Running>,
}

pub async fn serve(settings: &Settings, serve: Serve) -> Result<u8> {
    let mut signals = Signals::catch()?;
    let listener = Listener::for_node(serve.http, &settings.file)?;
    let credentials = listener.credentials();
    let (queues, stomp) = stomp::listen(serve.stomp, &settings.file)?.unzip();
    let (config, pack) = (serve.ttl.config, Pack::new(settings)?);
    let crontabs = Loader::new(serve.crontabs, Runner::new(pack.clone(), config.duration()));
    let server = Server { settings, config, pack, credentials, crontabs, stomp };
    let hung_up = Cell::new(false);
    let node = tokio::select! {
        node = server.start(listener, queues) => node?,
        signal = stop_signal(&mut signals, || hung_up.set(true)) => abandon(signal),
    };
    server.stomp.iter().for_each(stomp::Running::announce);
    if hung_up.get() {
        server.reload(&node);
    }
    notify(&[NotifyState::Ready]);
    let watchdog = tokio::spawn(feed_watchdog(NodeHandle::clone(&node)));
    tokio::select! {
        _ = stop_signal(&mut signals, || server.reload(&node)) => {}
        () = node.stop_requested() => {}
        () = server.crontabs.follow(&node) => {}
    }
    notify(&[NotifyState::Stopping]);
    log::info("handing over, and shutting down");
    let status = tokio::select! {
        left = node.shutdown() => {
            left.unwrap_or_else(|error| log::warn(format!("could not tell the store: {error}")));
            failure::DONE
        }
        signal = interrupt(&mut signals) => abandon(signal),
    };
    server.crontabs.runner.finish().await;
    watchdog.abort();
    Ok(status)
}

impl Server<'_> {
    async fn start(&self, listener: Listener, queues: Option<Queues>) -> Result<Node> {
        let file = &self.settings.file;
        let services = self.services(file)?;
        let crontab = self.crontabs.load(file)?;
        let cluster = self.await_store().await?;
        // An operator's `release` of a service leaves it the usual time to stop.
        let notice = SingletonOptions::default().stop_timeout + self.config.duration() / 10;
        let options = MemberOptions::new(self.config).notice(notice).work_outlives_process();
        let mut builder = Node::builder(&cluster, &self.settings.label)?
            .options(options)
            .wait_for_store()
            .address(listener.url())
            .on_event(|event| log::info(event))
            .on_cron(log_notice)
            .on_trouble(|trouble| log::warn(trouble))
            .component(Name::new("sentinel").map_err(Failure::usage)?, self.pack.sentinel())
            .component(
                Name::new("http").map_err(Failure::usage)?,
                listener.into_component(queues.as_ref().map(Queues::handle)),
            );
        if let Some(queues) = queues {
            builder = builder.component(Name::new("queues").map_err(Failure::usage)?, queues);
        }
        if let Some(crontab) = crontab.and_then(|loaded| self.crontabs.adopt_first(loaded)) {
            builder = builder.crontab(crontab);
        }
        for (key, value) in &file.labels {
            builder = builder.label(key.clone(), value.clone());
        }
        let starting =
            services.into_iter().fold(builder, |builder, it| builder.service(it)).start();
        // A restart would begin that wait again.
        let explain = async {
            log::info(
                "not ready yet; if the store has lost history, this takes the longest ttl in use",
            );
        };
        Ok(log::if_slow(starting, explain).await?)
    }

    /// A node that starts with its host may well be up before its store.
    async fn await_store(&self) -> Result<Cluster> {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.settings.open().await {
                Err(failure) if failure.is_outage() => {
                    log::warn(format!("{failure}; trying again"));
                }
                opened => return opened,
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    fn services(&self, file: &ConfigFile) -> Result<Vec<Service>> {
        let tables = file.services()?;
        let services = tables.iter().map(|(name, table)| {
            let service = table.get_ref();
            let refuse = |flaw: &str| {
                file.refusal(table.span().start, &format!("service.{name}"), format!("it {flaw}"))
            };
            let mut plan =
                service.plan(name, self.config.duration(), file.folder()).map_err(refuse)?;
            plan.environment.push(("TENURE_NODE".into(), self.settings.label.as_str().into()));
            let mut revision = DefaultHasher::new();
            plan.hash(&mut revision);
            let pack = self.pack.clone();
            let built = Service::from_fn(name, move |term, stop| {
                pack.clone().run(plan.clone(), term, stop)
            });
            match built.and_then(|built| built.rules(service.rules())) {
                Ok(built) => Ok(built.restarts(service.restarts()).revision(revision.finish())),
                Err(tenure::Error::Service(_, flaw)) => Err(refuse(flaw)),
                Err(error) => Err(error.into()),
            }
        });
        services.collect()
    }

    fn reload(&self, node: &Node) {
        let since = NotifyState::monotonic_usec_now();
        notify(&[NotifyState::Reloading].into_iter().chain(since).collect::<Vec<_>>());
        match self.try_reload(node) {
            Ok(count) => log::info(format!(
                "reloaded the config file, which names {}",
                output::count(count, "service")
            )),
            Err(failure) => {
                log::warn(format!("{failure}; the running configuration stays in force"))
            }
        }
        notify(&[NotifyState::Ready]);
    }

    fn try_reload(&self, node: &Node) -> Result<usize> {
        let running = &self.settings.file;
        // A file that has vanished, or was a pipe, is a mistake, not a wish to stop every service.
        if let Some(path) = running.path().filter(|path| !path.is_file()) {
            return Err(Failure::usage(format!(
                "{} is not a file that can be read again",
                path.display()
            )));
        }
        let file = ConfigFile::load(running.path())?;
        if let Some(key) = running.fixed_key_changed_in(&file) {
            return Err(Failure::usage(format!("a change of `{key}` needs a restart")));
        }
        let adopt_credentials = self.credentials.reread(&file)?;
        let adopt_users = self.stomp.as_ref().map(|stomp| stomp.reread(&file)).transpose()?;
        let services = self.services(&file)?;
        let count = services.len();
        let crontab = self.crontabs.load(&file)?;
        node.set_services(services)?;
        if let Some(loaded) = crontab {
            node.set_crontab(self.crontabs.adopt(loaded));
        }
        adopt_credentials();
        adopt_users.map_or(Ok(()), |adopt| adopt())?;
        node.set_labels(file.labels);
        Ok(count)
    }
}

/// Exits without dropping a lease, as in a crash: the guards kill what runs, and only then is the
/// store told.
fn abandon(signal: i32) -> ! {
    log::flush();
    std::process::exit(failure::of_signal(signal).into())
}

/// The next signal that means "stop". HUP means "reload" to a daemon.
async fn stop_signal(signals: &mut Signals, reload: impl Fn()) -> i32 {
    loop {
        match signals.next().await {
            libc::SIGHUP => reload(),
            signal if signals.is_ending(signal) => return signal,
            _ => {}
        }
    }
}

/// Supervisors may send TERM twice, so only a person's Ctrl-C or Ctrl-\ cuts a shutdown short.
async fn interrupt(signals: &mut Signals) -> i32 {
    loop {
        match stop_signal(signals, || {}).await {
            libc::SIGTERM => {}
            signal => return signal,
        }
    }
}

/// Outside systemd there is nobody to tell.
fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        log::warn(format!("could not notify systemd: {error}"));
    }
}

/// Each notice shows that both this thread and the node's own are running.
async fn feed_watchdog(node: NodeHandle) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        node.ping().await;
        notify(&[NotifyState::Watchdog]);
        tokio::time::sleep((limit / 3).max(Duration::from_millis(1))).await;
    }
}
