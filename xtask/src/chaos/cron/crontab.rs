//! The crontab that all nodes share, and what its commands leave behind.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tenure::cron::Timestamp;

/// Enough for 1,000 ticks in 30 s.
pub const JOBS: usize = 34;
/// The job that forbids overlap.
pub const EXCLUSIVE: &str = "alone";

/// A leap of the store's clock makes this much of each job due at once.
const BRIEF: &str = "lateness=3s";
/// One write, of the boot clock's reading and what the run was told.
const NOTE: &str = r#"read up _ </proc/uptime; echo "$up $TENURE_JOB $TENURE_SCHEDULED $TENURE_ATTEMPT $TENURE_NODE" >>starts"#;

/// One start of a command, by its own word.
#[derive(Debug)]
pub struct Start {
    pub at: Duration,
    pub job: String,
    /// In seconds since 1970.
    pub tick: i64,
    pub attempt: u32,
    pub node: String,
}

pub struct Crontab {
    folder: PathBuf,
}

/// Each job's name, options, and what it does after noting its start.
pub fn jobs() -> impl Iterator<Item = (String, String, &'static str)> {
    let locked =
        "flock -n -E 99 lock sleep 1.7; [ $? != 99 ] || echo $TENURE_SCHEDULED >>collisions";
    let special = [
        (EXCLUSIVE, "overlap=wait", locked),
        ("default", "", "true"),
        ("catching-up", "catch-up=all:5", "true"),
        ("retried", "retries=1 retry-delay=100ms lateness=3s", "[ $TENURE_ATTEMPT = 2 ]"),
        ("rerun", "rerun lateness=3s", "sleep 0.5"),
    ];
    let plain = (special.len()..JOBS).map(|number| {
        // Faults aim at nodes that run a command, so each node needs a slow one.
        let (kind, rest) = if number < 9 { ("slow", "sleep 1.2") } else { ("quick", "true") };
        (format!("{kind}-{number}"), BRIEF.to_owned(), rest)
    });
    special
        .into_iter()
        .map(|(name, options, rest)| (name.into(), options.into(), rest))
        .chain(plain)
}

impl Crontab {
    pub fn create(folder: &Path) -> Result<Self> {
        ["starts", "collisions"].iter().try_for_each(|file| fs::write(folder.join(file), ""))?;
        let crontab = Self { folder: folder.into() };
        crontab.write(0)?;
        Ok(crontab)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join("crontab")
    }

    /// Another `revision` makes another version, with the same jobs.
    pub fn write(&self, revision: u8) -> Result<()> {
        let mut text = format!("HOME={}\nCRON_TZ=UTC\nMAILTO=\"\"\n", self.folder.display());
        text += &format!("REVISION={revision}\n");
        for (name, options, rest) in jobs() {
            text +=
                &format!("# tenure: seconds name={name} {options}\n* * * * * * {NOTE}; {rest}\n");
        }
        // A node may be reading it.
        let next = self.folder.join("crontab.next");
        fs::write(&next, text)?;
        Ok(fs::rename(next, self.path())?)
    }

    pub fn starts(&self) -> Result<Vec<Start>> {
        let text = fs::read_to_string(self.folder.join("starts"))?;
        // The last line may be half written.
        let whole = text.rsplit_once('\n').unwrap_or_default().0;
        let start = |line: &str| {
            let [at, job, tick, attempt, node] = line.split(' ').collect::<Vec<_>>()[..] else {
                anyhow::bail!("bad line of starts: {line}");
            };
            Ok(Start {
                at: Duration::try_from_secs_f64(at.parse()?)?,
                job: job.into(),
                tick: tick.parse::<Timestamp>()?.as_second(),
                attempt: attempt.parse()?,
                node: node.into(),
            })
        };
        whole.lines().map(start).collect()
    }

    pub fn collisions(&self) -> Result<Vec<String>> {
        let text = fs::read_to_string(self.folder.join("collisions"))?;
        Ok(text.lines().map(|tick| format!("collision: '{EXCLUSIVE}' for {tick}")).collect())
    }
}
