//! An interactive shell on a pseudo-terminal.

use std::cell::RefCell;
use std::fs::File;
use std::io::{Read, Write};

use rustix::process::Pid;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::tcgetpgrp;

use super::{Launch, Process, Site, is_stopped, until, wait_for};

pub struct Terminal {
    shell: Process,
    keyboard: File,
    unread: RefCell<String>,
}

impl Terminal {
    pub fn open(site: &Site) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = openpt(flags).unwrap();
        unlockpt(&keyboard).unwrap();
        let device = ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        rustix::io::ioctl_fionbio(&keyboard, true).unwrap();
        let end = || device.try_clone().unwrap();
        let shell = Launch::new(site, &["--ctty"]).words("sh -i").env("PS1", "ready> ");
        let shell = shell.env("TERM", "dumb").stdin(end()).stdout(end()).stderr(end()).start();
        let terminal = Self { shell, keyboard: keyboard.into(), unread: RefCell::default() };
        terminal.prompts();
        terminal
    }

    pub fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for `text` to appear after whatever was last waited for, and returns what came between.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        wait_for(&format!("the terminal shows '{text}'"), || {
            let (mut unread, mut bytes) = (self.unread.borrow_mut(), Vec::new());
            _ = (&self.keyboard).read_to_end(&mut bytes);
            eprint!("{}", String::from_utf8_lossy(&bytes));
            unread.push_str(&String::from_utf8_lossy(&bytes));
            let at = unread.find(text)?;
            Some(unread.drain(..at + text.len()).as_str()[..at].to_owned())
        })
    }

    #[track_caller]
    pub fn prompts(&self) {
        self.shows("ready> ");
    }

    #[track_caller]
    pub fn await_foreground(&self, group: u32) {
        let has_it = |it: Pid| it.as_raw_nonzero().get() == group.cast_signed();
        until("the terminal is handed over", || tcgetpgrp(&self.keyboard).is_ok_and(has_it));
        // The CONT that follows would cancel a Ctrl-Z.
        until("the job runs", || !is_stopped(group));
    }

    /// Waits for the foreground job to end with `status`.
    #[track_caller]
    pub fn job_exits(&self, status: i32) {
        self.prompts();
        self.press("echo \"status $?.\"\n");
        self.shows(&format!("status {status}."));
        self.prompts();
    }

    /// Closes the terminal, and waits for the shell to go.
    pub fn hang_up(self) {
        drop(self.keyboard);
        self.shell.finish();
    }
}
