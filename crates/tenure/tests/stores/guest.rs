//! A holder in another process, which is this program running the same test again.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};

use crate::support::*;

const STORE: &str = "TENURE_TEST_GUEST_STORE";
const LEASE: &str = "TENURE_TEST_GUEST_LEASE";
const HOLDING: &str = "holding with token ";

/// Killed when dropped.
pub struct Guest(Child);

impl Guest {
    /// Starts a guest that seeks `lease`. `account` is options for `setpriv`.
    pub fn start(test: &str, account: &[&str], url: &str, lease: &str) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", "umask 077 && exec \"$@\"", "sh"]);
        if !account.is_empty() {
            command.arg("setpriv").args(account);
        }
        command.arg(std::env::current_exe().unwrap()).current_dir("/");
        command.args([test, "--exact", "--include-ignored", "--nocapture"]);
        command.env(STORE, url).env(LEASE, lease).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self(command.spawn().unwrap())
    }

    /// Waits until the guest holds its lease.
    pub fn token(&mut self) -> tenure::Token {
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        let token = lines.find_map(|line| line.unwrap().split_once(HOLDING)?.1.parse().ok());
        token.expect("the guest failed")
    }

    /// In a guest, holds the lease until the test ends, and never returns.
    pub async fn play_if_asked() {
        let (Ok(url), Ok(lease)) = (std::env::var(STORE), std::env::var(LEASE)) else { return };
        let guard = acquire(&join(&url, "guest", steady()).await, &lease).await;
        println!("{HOLDING}{}", guard.token());
        _ = std::io::stdin().read(&mut [0]);
        std::process::exit(0);
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
