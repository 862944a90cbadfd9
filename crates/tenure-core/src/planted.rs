//! Known bugs that a test can switch on, to show that the checks catch them.
//!
//! They exist only in a debug build with the `planted-bugs` feature.

use std::cell::Cell;

/// A mistake that this kind of code is prone to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    /// Validity counts from a heartbeat's reply, not from its sending.
    ValidityFromArrival,
    /// A late reply renews a member whose validity has ended.
    RenewalRevives,
    /// A challenger waits for the duration only.
    NoGrace,
    /// A grant has the token of the one before.
    ReusedToken,
    /// A run finishes when its first process exits, whatever that left behind.
    ReleaseBeforeTreeIsDead,
    /// The fence accepts any token while the lease has a holder.
    UnfencedWrite,
    /// Grants go on at once after a loss of history.
    NoPauseAfterLostHistory,
    /// The coordinator marks a node down, and leaves its work there.
    DeadNodeKeepsWork,
    /// Placement heeds a service's name, and not its candidates or labels.
    RulesIgnored,
    /// A node sends its last event again, though the store has it.
    EventsResent,
    /// A coordinator steps down for any node that takes work.
    TokenMovesBack,
    /// A claim does not expect the version of its job's record.
    BlindClaims,
    /// A claim whose answer was lost is taken for made.
    DoubtfulClaimsRun,
    /// A claim is not conditional on the crontab in force.
    AnyVersionClaims,
    /// A claim is not conditional on the store's clock.
    ClaimedAheadOfTheStore,
    /// Ticks in lost history are taken for unclaimed.
    GapTicksRun,
    /// The runs of a dead node are never recorded.
    DeadRunsStayOpen,
    /// A job waits for a clock that was set back to catch up.
    CursorNeverGoesBack,
    /// When the clock is set back, ticks that have run come round again.
    SpentTicksForgotten,
    /// A broker carries out an operation whose number it has seen.
    RetriesApplyAgain,
    /// A new owner delivers before the last one's consumers have said what they hold.
    NoWaitForReplay,
    /// A broker answers as soon as it has started the commit.
    ConfirmedBeforeStored,
    /// A transaction commits although one of its messages was taken from it.
    RevokedTransactionsCommit,
    /// A caller's id is not remembered.
    CallersIdsForgotten,
    /// A broker delivers without having stored a mark.
    DeliveredPastTheMark,
}

thread_local! {
    static PLANTED: Cell<Option<Bug>> = const { Cell::new(None) };
}

/// Runs `work` with `bug` switched on in this thread.
pub fn with<T>(bug: Bug, work: impl FnOnce() -> T) -> T {
    let before = PLANTED.replace(Some(bug));
    let result = work();
    PLANTED.set(before);
    result
}

/// Whether a test has planted `bug` in this thread.
pub fn is_on(bug: Bug) -> bool {
    PLANTED.get() == Some(bug)
}
