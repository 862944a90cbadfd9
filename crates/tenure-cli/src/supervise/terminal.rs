//! Lending the terminal to the command, which is in a process group of its own.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::process::Pid;
use rustix::termios::{tcgetpgrp, tcsetpgrp};

/// Whether this process is a whole interactive job. In a script or a pipeline, others share its
/// group and need the terminal and its Ctrl-C too, so the command gets it only by using it.
pub fn is_interactive_job() -> bool {
    super::linux::own_group() == rustix::process::getpid().as_raw_nonzero().get()
        && io::stdin().is_terminal()
        && io::stdout().is_terminal()
}

pub struct Terminal {
    device: File,
    wrapper: Pid,
}

impl Terminal {
    /// The controlling terminal, if there is one.
    pub fn open(wrapper_group: i32) -> Option<Self> {
        Some(Self { wrapper: Pid::from_raw(wrapper_group)?, device: File::open("/dev/tty").ok()? })
    }

    /// The terminal, if it is the wrapper's to give.
    pub fn lendable(&self) -> Option<BorrowedFd<'_>> {
        self.belongs_to(self.wrapper).then(|| self.device.as_fd())
    }

    pub fn lend(&self, command: Pid) -> bool {
        self.lendable().is_some_and(|device| tcsetpgrp(device, command).is_ok())
    }

    /// Returns whether the command had it.
    pub fn take_back(&self, command: Pid) -> bool {
        self.belongs_to(command) && self.restore()
    }

    pub fn restore(&self) -> bool {
        tcsetpgrp(&self.device, self.wrapper).is_ok()
    }

    fn belongs_to(&self, group: Pid) -> bool {
        tcgetpgrp(&self.device) == Ok(group)
    }
}
