//! A crontab's lines as the library's jobs: what one run does.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tenure::Name;
use tenure::cron::{Crontab, Exit, Job, Run, RunRecord, When};
use tenure::supervise::{Outcome, StopReason};
use tokio::sync::RwLock;

use super::{Entry, mail};
use crate::failure::Result;
use crate::log;
use crate::supervise::{Account, Chore, Crew, Cut, Done, Output, Pack, Plan};

/// How long `sendmail` may take, and the command that is run on a failure.
const ERRAND_TIME: Duration = Duration::from_secs(60);
/// How long a node that is stopping waits for `sendmail`.
const LAST_MAIL_TIME: Duration = Duration::from_secs(5);

pub struct Runner {
    crew: Arc<Crew>,
    /// The lease duration.
    duration: Duration,
    sendmail: Option<PathBuf>,
    /// Shared by each mail on its way.
    mailing: Arc<RwLock<()>>,
}

impl Runner {
    pub fn new(pack: Arc<Pack>, duration: Duration) -> Arc<Self> {
        let (crew, sendmail) = (Crew::new(pack), mail::sendmail());
        Arc::new(Self { crew, duration, sendmail, mailing: Arc::default() })
    }

    /// Refuses a line that this node could not run.
    pub fn crontab(self: &Arc<Self>, entries: Vec<(Name, Entry)>) -> Result<Crontab> {
        let mut users = BTreeSet::new();
        for (_, entry) in &entries {
            if let Some(user) = entry.user.as_ref().filter(|&user| users.insert(user)) {
                Account::find(Some(user)).map_err(|error| entry.refusal(error))?;
            }
        }
        let jobs = entries.into_iter().map(|(name, entry)| self.job(&name, Arc::new(entry)));
        Ok(Crontab::new(jobs.collect::<Result<Vec<_>>>()?)?)
    }

    /// Lets the last mail go out, and sends the guards away.
    pub async fn finish(&self) {
        _ = tokio::time::timeout(LAST_MAIL_TIME, self.mailing.write()).await;
        self.crew.disband().await;
    }

    fn job(self: &Arc<Self>, name: &Name, entry: Arc<Entry>) -> Result<Job> {
        let (runner, line) = (self.clone(), entry.clone());
        let job = entry.job(name, move |run| runner.clone().run(line.clone(), run))?;
        if entry.on_failure.is_none() {
            return Ok(job);
        }
        let runner = self.clone();
        Ok(job.on_failure(move |run, record| runner.clone().react(entry.clone(), run, record)))
    }

    async fn run(self: Arc<Self>, entry: Arc<Entry>, run: Run) -> Exit {
        let is_mailed = self.sendmail.is_some() && mail::is_wanted(&entry);
        let chore = Chore {
            user: entry.user.clone(),
            input: entry.stdin.clone().unwrap_or_default(),
            keep: if is_mailed { mail::BODY_BYTES } else { Exit::OUTPUT_BYTES },
            timeout: entry.options.timeout,
        };
        let mut plan = self.plan(&entry, &run, entry.in_shell(&entry.command), chore);
        plan.policy.finish_on_loss = run.outlives_lease();
        let (outcome, output, cut) = match self.crew.run(plan, run.term(), run.stopping()).await {
            Done::Finished(outcome, output, cut) => (outcome, output, cut),
            Done::Withdrawn => return Exit::interrupted(),
            Done::Failed(cause) => return Exit::failure(cause),
        };
        let exit = Exit::status(outcome.status.into());
        let exit = match (cut, outcome.stopped) {
            (Some(Cut::Timeout), _) => exit.timed_out(),
            (_, Some(StopReason::Lease | StopReason::Asked)) => Exit::interrupted(),
            (None, None) => exit.unprompted(),
            _ => exit,
        };
        let exit = exit.with_output(&output.text);
        if is_mailed && !output.text.is_empty() {
            let on_its_way = self.mailing.clone().try_read_owned();
            tokio::spawn(async move {
                self.mail(&entry, &run, &output).await;
                drop(on_its_way);
            });
        }
        exit
    }

    async fn mail(&self, entry: &Entry, run: &Run, output: &Output) {
        let Some(sendmail) = &self.sendmail else { return };
        let user = entry.user.clone().unwrap_or_else(|| Account::own().name);
        let chore = errand(entry, mail::message(entry, run, &user, output));
        let plan = self.plan(entry, run, mail::command(sendmail, entry), chore);
        let done = self.crew.run(plan, run.term(), tokio::time::sleep(ERRAND_TIME)).await;
        report(run, "sendmail", done);
    }

    /// Runs the command for a failure, with the end of the job's output as its input.
    async fn react(self: Arc<Self>, entry: Arc<Entry>, run: Run, record: RunRecord) {
        let Some(command) = &entry.on_failure else { return };
        let mut plan =
            self.plan(&entry, &run, entry.in_shell(command), errand(&entry, record.output));
        let status = record.status.map(|status| status.to_string()).unwrap_or_default();
        let facts = [("TENURE_OUTCOME", record.outcome.as_str()), ("TENURE_STATUS", &status)];
        plan.environment.extend(facts.map(|(name, value)| (name.into(), value.into())));
        report(
            &run,
            "the on-failure command",
            self.crew.run(plan, run.term(), run.stopping()).await,
        );
    }

    fn plan(&self, entry: &Entry, run: &Run, command: Vec<OsString>, chore: Chore) -> Plan {
        let mut plan = Plan::new(run.term().name().clone(), command, self.duration, None);
        plan.policy.finish_on_loss = true;
        plan.policy.stop_timeout = Some(entry.options.stop_timeout);
        plan.directory = entry.variables.get("HOME").map(OsString::from);
        plan.chore = Some(chore);
        let (scheduled, attempt) = (run.scheduled().to_string(), run.attempt().to_string());
        let usual = [("SHELL", "/bin/sh"), ("PATH", "/usr/bin:/bin")];
        let facts = [
            ("TENURE_JOB", run.job().as_str()),
            ("TENURE_SCHEDULED", &scheduled),
            ("TENURE_NODE", run.node().as_str()),
            ("TENURE_ATTEMPT", &attempt),
        ];
        let all = usual.into_iter().chain(entry.variables.iter()).chain(facts);
        plan.environment = all.map(|(name, value)| (name.into(), value.into())).collect();
        plan
    }
}

impl Entry {
    /// Refuses options that cannot work together.
    pub fn job<F: Future<Output = Exit> + Send + 'static>(
        &self,
        name: &Name,
        run: impl Fn(Run) -> F + Send + Sync + 'static,
    ) -> Result<Job> {
        let when = self.schedule.clone().map_or(When::Start, When::Schedule);
        let job = Job::supervised(name, when, run).and_then(|it| it.options(self.options.clone()));
        Ok(job.map_err(|error| self.refusal(error))?.revision(self.revision()))
    }

    fn in_shell(&self, line: &str) -> Vec<OsString> {
        [self.variables.get("SHELL").unwrap_or("/bin/sh"), "-c", line].map(OsString::from).into()
    }
}

fn errand(entry: &Entry, input: String) -> Chore {
    Chore { user: entry.user.clone(), input, keep: 200, timeout: Some(ERRAND_TIME) }
}

/// Nobody else hears of an errand that went wrong.
fn report(run: &Run, errand: &str, done: Done) {
    let cause = match done {
        Done::Finished(Outcome { status: 0, .. }, ..) => return,
        Done::Finished(Outcome { status, .. }, output, _) => {
            format!("it exited with status {status}: {}", output.text.trim())
        }
        Done::Withdrawn => "it was stopped".to_owned(),
        Done::Failed(cause) => cause,
    };
    log::warn(format!("{errand} failed for '{}': {cause}", run.job()));
}
