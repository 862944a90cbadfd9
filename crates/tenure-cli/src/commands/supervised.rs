//! `lock` and `run`.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::maybe_done;
use tenure::node::Chronicle;
use tenure::supervise::StopReason;
use tenure::{Attempt, Cluster, Guard, Member, Name, StoreError, format_duration};
use tokio::time::{Instant, timeout};

use crate::args::{Lock, OnLoss, Run, Supervised};
use crate::failure::{self, Failure, Result};
use crate::http::Listener;
use crate::log;
use crate::settings::Settings;
use crate::supervise::{HealthCheck, Plan, Wrapper, shell};

/// However short `--wait` is, the store has this long to say whether the lease is free.
const FIRST_ANSWER: Duration = Duration::from_secs(10);

pub async fn lock(settings: &Settings, lock: Lock) -> Result<u8> {
    let mut plan = plan(&lock.supervised, None);
    plan.policy.finish_on_loss = lock.on_loss == OnLoss::Finish;
    // Polled once, the store opens on its own thread while the guard starts.
    let mut opening = pin!(maybe_done(settings.open()));
    opening.as_mut().now_or_never();
    let mut wrapper = Wrapper::start(settings, plan)?;
    let opened = async {
        opening.as_mut().await;
        opening.as_mut().take_output().expect("it has finished")
    };
    let status = match wrapper.wait(opened).await {
        Ok(cluster) => lock_with(&mut wrapper, cluster, settings, &lock).await,
        Err(failure) => Err(failure),
    };
    wrapper.finish().await;
    status
}

pub async fn run(settings: &Settings, run: Run) -> Result<u8> {
    let listener = Listener::for_probes(run.http, &settings.file)?;
    let (interval, timeout, failures) =
        (run.health_interval, run.health_timeout, run.health_failures);
    let check = |line| HealthCheck { command: shell(line), interval, timeout, failures };
    let plan = plan(&run.supervised, run.health.map(check));
    let mut wrapper = Wrapper::start(settings, plan)?;
    let status = run_with(&mut wrapper, settings, &run.supervised, listener).await;
    wrapper.finish().await;
    status
}

fn plan(supervised: &Supervised, check: Option<HealthCheck>) -> Plan {
    let Supervised { name, ttl, stop_timeout, command } = supervised;
    let mut plan = Plan::new(name.clone(), command.clone(), ttl.config.duration(), check);
    plan.policy.stop_timeout = *stop_timeout;
    plan
}

async fn lock_with(
    wrapper: &mut Wrapper,
    cluster: Cluster,
    settings: &Settings,
    lock: &Lock,
) -> Result<u8> {
    let Supervised { name, ttl, .. } = &lock.supervised;
    if let Some(period) = lock.once_per
        && !wrapper.wait(async { Ok(cluster.take_turn(name, period).await?) }).await?
    {
        log::hint(format!("'{name}' has had its turn in this {}", format_duration(period)));
        return Ok(failure::DONE);
    }
    let member = wrapper.join(&cluster, &settings.label, ttl.config).await?;
    let (patience, since) =
        (if lock.no_wait { Some(Duration::ZERO) } else { lock.wait }, Instant::now());
    loop {
        let left = patience.map(|patience| patience.saturating_sub(since.elapsed()));
        let lease = wrapper.wait(acquire(&member, name, left)).await?;
        let Some(outcome) = wrapper.supervise(&lease).await? else { continue };
        return match outcome.stopped {
            Some(reason) => Err(Failure::new(failure::LOST, stopped(name, reason))),
            None if lock.on_loss == OnLoss::Finish && !lease.is_valid() => {
                let status = outcome.status;
                let message =
                    format!("the command finished without '{name}', with status {status}");
                Err(Failure::new(failure::LOST, message))
            }
            None => Ok(outcome.status),
        };
    }
}

async fn run_with(
    wrapper: &mut Wrapper,
    settings: &Settings,
    run: &Supervised,
    listener: Option<Listener>,
) -> Result<u8> {
    let name = &run.name;
    let cluster = wrapper.wait(settings.open()).await?;
    let member = wrapper.join(&cluster, &settings.label, run.ttl.config).await?;
    let _serving = listener.map(|it| it.serve_probes(&member, name)).transpose()?;
    let mut chronicle = Chronicle::new(&member);
    loop {
        let lease = wrapper.wait(acquire(&member, name, None)).await?;
        log::info(format!("leading '{name}' with token {}", lease.token()));
        chronicle.record(&lease);
        let Some(outcome) = wrapper.supervise(&lease).await? else { continue };
        match outcome.stopped {
            None => return Ok(outcome.status),
            Some(reason) if wrapper.terminated => {
                return Err(Failure::new(failure::LOST, stopped(name, reason)));
            }
            Some(reason) => log::warn(format!("{}; standing by again", stopped(name, reason))),
        }
    }
}

async fn acquire(member: &Member, name: &Name, patience: Option<Duration>) -> Result<Guard> {
    if patience == Some(Duration::ZERO) {
        return try_once(member, name).await;
    }
    let (standby, since) = (member.stand_by(name)?, Instant::now());
    let first_answer =
        timeout(patience.map_or(Duration::MAX, |it| it.max(FIRST_ANSWER)), standby.obstacle());
    let obstacle = first_answer.await.map_err(|_| tenure::Error::from(StoreError::timed_out()))?;
    let Some(obstacle) = obstacle else { return Ok(standby.granted().await?) };
    log::info(format!("waiting for '{name}': {obstacle}"));
    let patience = patience.unwrap_or(Duration::MAX);
    match timeout(patience.saturating_sub(since.elapsed()), standby.granted()).await {
        Ok(granted) => Ok(granted?),
        // A silent holder takes a whole lease to wait out. If callers gave up sooner, none ever would.
        Err(_) => try_once(member, name).await,
    }
}

async fn try_once(member: &Member, name: &Name) -> Result<Guard> {
    match member.try_acquire(name).await? {
        Attempt::Acquired(lease) => Ok(lease),
        Attempt::AlreadyHeld => Err(tenure::Error::AlreadyHeld(name.clone()).into()),
        Attempt::Busy(holder) => {
            Err(Failure::new(failure::BUSY, format!("'{name}' is held by {}", holder.label())))
        }
    }
}

fn stopped(name: &Name, reason: StopReason) -> String {
    let cause = match reason {
        StopReason::Lease => format!("'{name}' could not be kept"),
        StopReason::Asked => format!("an operator asked for '{name}'"),
        StopReason::Unhealthy => "its health check failed".to_owned(),
        StopReason::Orphaned => "its guard died".to_owned(),
    };
    format!("stopped the command, because {cause}")
}
