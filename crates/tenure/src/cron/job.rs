//! Jobs, and the crontab that they make.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tenure_core::cron::{CrontabError, JobSpec, Jobs, digest};

use super::{CrontabVersion, Exit, Options, Run, RunRecord, When};
use crate::{Error, Name, Result};

type Hook = dyn Fn(Run, RunRecord) -> BoxFuture<'static, ()> + Send + Sync;

/// Something to run on a schedule. Its name is its identity: its history stays with that.
#[derive(Clone)]
#[must_use]
pub struct Job {
    spec: JobSpec,
    work: Work,
}

/// The part of a job that never leaves its node.
#[derive(Clone)]
pub(super) struct Work {
    pub run: Arc<dyn Fn(Run) -> BoxFuture<'static, Exit> + Send + Sync>,
    pub on_failure: Option<Arc<Hook>>,
    /// Whether its futures end by themselves when told to.
    pub is_supervised: bool,
}

/// The jobs of one node. Clones are cheap.
#[derive(Clone)]
#[must_use]
pub struct Crontab {
    pub(super) jobs: Arc<Jobs>,
    work: Arc<BTreeMap<Name, Work>>,
    pub(super) is_shadow: bool,
    pub(super) shutdown_wait: Duration,
}

impl Job {
    /// The longest name.
    pub const MAX_NAME_BYTES: usize = JobSpec::MAX_NAME_BYTES;

    /// A job whose every run is one call of `run`, which returns `()`, a `Result` or an [`Exit`].
    /// A panic is a failure.
    ///
    /// After [`Run::stopping`] the future has [`Options::stop_timeout`], and is then dropped. If the
    /// job forbids overlap, it is also dropped the moment its lease is lost.
    pub fn new<F: Future<Output: Into<Exit>> + Send + 'static>(
        name: impl AsRef<str>,
        when: impl Into<When>,
        run: impl Fn(Run) -> F + Send + Sync + 'static,
    ) -> Result<Self> {
        let (name, when, options) = (Name::new(name)?, when.into(), Options::default());
        let run = Arc::new(move |it| run(it).map(Into::into).boxed());
        let work = Work { run, on_failure: None, is_supervised: false };
        Self { spec: JobSpec { name, when, options, revision: 0 }, work }.checked()
    }

    /// Like [`Job::new`], but the future is never dropped: it must itself end on [`Run::stopping`],
    /// and before its term does unless it [may outlive that](Run::outlives_lease).
    pub fn supervised<F: Future<Output: Into<Exit>> + Send + 'static>(
        name: impl AsRef<str>,
        when: impl Into<When>,
        run: impl Fn(Run) -> F + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut job = Self::new(name, when, run)?;
        job.work.is_supervised = true;
        Ok(job)
    }

    /// Sets how it is run. Refuses options that cannot work.
    pub fn options(mut self, options: Options) -> Result<Self> {
        self.spec.options = options;
        self.checked()
    }

    /// Names what it runs, so that a change of that makes a new [version](Crontab::version). Only a
    /// hash is kept.
    pub fn revision(mut self, revision: impl AsRef<[u8]>) -> Self {
        self.spec.revision = digest(revision.as_ref());
        self
    }

    /// Calls `hook` when the last attempt at a tick has failed or timed out, on that attempt's node
    /// and under its lease. Its [`Run::stopping`] resolves after a minute. If the job forbids
    /// overlap, the hook counts as part of the run.
    pub fn on_failure<F: Future<Output = ()> + Send + 'static>(
        mut self,
        hook: impl Fn(Run, RunRecord) -> F + Send + Sync + 'static,
    ) -> Self {
        self.work.on_failure = Some(Arc::new(move |run, record| hook(run, record).boxed()));
        self
    }

    /// Its name.
    pub fn name(&self) -> &Name {
        &self.spec.name
    }

    fn checked(self) -> Result<Self> {
        self.spec.check().map_err(refusal).map(|()| self)
    }
}

impl Crontab {
    /// The most jobs in one.
    pub const MOST_JOBS: usize = Jobs::MOST;

    /// Refuses two jobs of one name.
    pub fn new(jobs: impl IntoIterator<Item = Job>) -> Result<Self> {
        let parts = jobs.into_iter().map(|job| ((job.spec.name.clone(), job.work), job.spec));
        let (work, specs): (BTreeMap<_, _>, Vec<_>) = parts.unzip();
        let (jobs, work) = (Arc::new(Jobs::new(specs).map_err(refusal)?), Arc::new(work));
        Ok(Self { jobs, work, is_shadow: false, shutdown_wait: Duration::from_secs(60) })
    }

    /// The hash of its jobs' names, schedules, options and revisions. Only nodes with the version in
    /// force run jobs, other than local ones.
    pub fn version(&self) -> CrontabVersion {
        self.jobs.version()
    }

    /// Runs and stores nothing, and tells of each tick with [`Notice::WouldRun`](super::Notice).
    pub fn shadow(self) -> Self {
        Self { is_shadow: true, ..self }
    }

    /// How long a node that is shutting down lets runs finish, before it stops them: a minute.
    /// It stops those of [`When::Start`] at once.
    pub fn shutdown_wait(self, limit: Duration) -> Self {
        Self { shutdown_wait: limit, ..self }
    }

    pub(super) fn find(&self, name: &Name) -> Option<(&JobSpec, &Work)> {
        self.jobs.find(name).zip(self.work.get(name))
    }
}

fn refusal(error: CrontabError) -> Error {
    match error {
        CrontabError::Job(name, flaw) => Error::Job(name, flaw),
        CrontabError::TooMany => Error::TooManyJobs,
    }
}
