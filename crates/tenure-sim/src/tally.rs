//! Counts of what runs did and suffered.

use std::fmt;
use std::ops::AddAssign;

/// Declares an enum whose values can be listed, and whose labels are their documentation.
macro_rules! kinds {
    ($(#[$doc:meta])* $kind:ident { $($variant:ident => $label:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $kind {
            $(#[doc = $label] $variant,)*
        }

        impl $kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $label,)*
                }
            }
        }
    };
}

kinds! {
    /// Something that goes wrong.
    Fault {
        Crash => "crashes without proof",
        ProvedCrash => "crashes with proof",
        Pause => "pauses of a member or wrapper",
        GuardPause => "pauses of a guard",
        Suspend => "suspends of a host",
        ClockStop => "pauses of a host and its clock",
        Partition => "partitions",
        Outage => "store outages",
        WallStep => "steps of the store's clock",
        DetectedLoss => "losses of history, detected by the store",
        SilentLoss => "losses of history, left to the members",
        Drift => "drifting clocks",
        Delay => "delayed messages",
        LateRequest => "requests applied after their timeout",
        LostRequest => "lost requests",
        LostReply => "lost replies",
        LostHint => "lost hints",
        FalseHint => "false hints",
    }
}

kinds! {
    /// Something that gets done.
    Deed {
        Call => "calls",
        Grant => "grants",
        Takeover => "takeovers from a silent holder",
        TimedGrant => "grants checked for order and speed",
        Busy => "one-shot claims answered busy",
        Cancel => "cancelled claims",
        Publish => "values published",
        Ask => "operator requests heard",
        Revoke => "grants revoked after notice",
        Lapse => "grants lapsed",
        Forgotten => "grants found forgotten",
        Report => "losses of history reported by members",
        Leave => "leaves",
        Command => "commands run",
        Backstop => "trees killed by the kernel",
        Write => "fenced writes committed",
        FencedOff => "fenced writes refused",
        ServiceRun => "services started",
        ServiceFailure => "services failed",
        Election => "coordinators' terms",
        StepDown => "coordinators that stepped down",
        NodeRecovery => "nodes marked down",
        BrokenRecovery => "crashes of a coordinator in mid-recovery",
        TimedRecovery => "recoveries checked for speed",
        Order => "orders stored",
        Reload => "reloads",
        Shutdown => "nodes shut down",
        Conflict => "commits of records refused",
        Tick => "ticks started",
        Retry => "retries and reruns started",
        Missed => "entries of missed ticks",
        Skipped => "entries of skipped ticks",
        Unknown => "entries of unknown ticks",
        OtherVersion => "nodes that found another crontab in force",
        JobOrder => "orders about jobs stored",
    }
}

kinds! {
    /// A broken assumption that accounts for what would otherwise be a violation.
    Excuse {
        StoppedClock => "a holder's clock stood still",
        UnnoticedLoss => "a loss of history was not yet noticed",
        ForgottenDuration => "the longest duration was lost with the history",
        ClockBehindLostTokens => "the store's clock was behind tokens that it lost",
        ClockBehindLostTicks => "the store lost a claim, and its clock was set back",
    }
}

/// Counts by kind, of one run or of many.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally {
    faults: [u64; Fault::ALL.len()],
    deeds: [u64; Deed::ALL.len()],
    excuses: [u64; Excuse::ALL.len()],
}

impl Default for Tally {
    fn default() -> Self {
        Self { faults: [0; _], deeds: [0; _], excuses: [0; _] }
    }
}

impl Tally {
    /// How often `fault` struck.
    pub fn faults(&self, fault: Fault) -> u64 {
        self.faults[fault as usize]
    }

    /// How often `deed` was done.
    pub fn deeds(&self, deed: Deed) -> u64 {
        self.deeds[deed as usize]
    }

    /// How often `excuse` was needed.
    pub fn excuses(&self, excuse: Excuse) -> u64 {
        self.excuses[excuse as usize]
    }

    pub(crate) fn suffer(&mut self, fault: Fault) {
        self.faults[fault as usize] += 1;
    }

    pub(crate) fn did(&mut self, deed: Deed) {
        self.deeds[deed as usize] += 1;
    }

    pub(crate) fn excuse(&mut self, excuse: Excuse) {
        self.excuses[excuse as usize] += 1;
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        let sums = self.faults.iter_mut().chain(&mut self.deeds).chain(&mut self.excuses);
        let counts = other.faults.iter().chain(&other.deeds).chain(&other.excuses);
        sums.zip(counts).for_each(|(sum, count)| *sum += count);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(to, "faults")?;
        for &fault in Fault::ALL {
            writeln!(to, "{:>13}  {}", self.faults(fault), fault.label())?;
        }
        writeln!(to, "work")?;
        for &deed in Deed::ALL {
            writeln!(to, "{:>13}  {}", self.deeds(deed), deed.label())?;
        }
        writeln!(to, "excused, because")?;
        for &excuse in Excuse::ALL {
            writeln!(to, "{:>13}  {}", self.excuses(excuse), excuse.label())?;
        }
        Ok(())
    }
}
