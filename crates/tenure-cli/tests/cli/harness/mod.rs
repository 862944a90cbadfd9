//! Real `tenure` processes on a store of their own, and the faults to put them through.
//!
//! No test asserts a speed. A member that must not lapse gets [`LONG`], which outlasts every wait,
//! so a successor that starts at all did not wait for a lapse.

mod isolation;
mod journal;
mod launch;
mod process;
mod site;
mod store;
mod terminal;
mod tls;

use std::time::Duration;

pub use self::isolation::{ISOLATED, by_socket};
pub use self::journal::Run;
pub use self::launch::Launch;
pub use self::process::{Finished, Process, is_alive, is_stopped, parent_of, signal};
pub use self::site::Site;
pub use self::store::{Route, renewal};
pub use self::terminal::Terminal;
pub use self::tls::{TlsStream, over_tls};

pub const TENURE: &str = env!("CARGO_BIN_EXE_tenure");

/// A lease that a test waits out, yet too long for a busy machine to lose by accident.
pub const SHORT: &str = "4s";
/// A lease that cannot run out within one wait.
pub const LONG: &str = "2m";

const PATIENCE: Duration = Duration::from_secs(45);

#[track_caller]
pub fn wait_for<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    tenure_lab::wait_until(what, PATIENCE, check)
}

#[track_caller]
pub fn until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}

/// Makes a test on each SQL store of each function that takes a [`Site`]. `cargo xtask test` runs
/// the one on MariaDB only where `+ mariadb` follows the name, unless it is told to run all.
macro_rules! on_sql_stores {
    (@mariadb $body:ident $name:ident $($otherwise:ident)?) => {
        #[test]
        #[ignore = "needs MariaDB: run cargo xtask test"]
        fn $name() {
            super::$body(&$crate::harness::Site::mariadb());
        }
    };
    ($($body:ident $(+ $mariadb:ident)?),+ $(,)?) => {$(
        mod $body {
            $crate::harness::on_sql_stores!(@mariadb $body $($mariadb)? mariadb_on_request);

            #[test]
            fn sqlite() {
                super::$body(&$crate::harness::Site::sqlite());
            }

            #[test]
            #[ignore = "needs PostgreSQL: run cargo xtask test"]
            fn postgres() {
                super::$body(&$crate::harness::Site::postgres());
            }
        }
    )+};
}
pub(crate) use on_sql_stores;

/// Takes the store away for as long as the closure runs. A server crashes if the flag is set.
pub type Outage<'a> = &'a mut dyn FnMut(bool, &dyn Fn());

/// Like [`on_sql_stores`], for a function that also takes an [`Outage`].
macro_rules! through_outages {
    ($body:ident) => {
        mod $body {
            use $crate::harness::Site;

            #[test]
            fn sqlite() {
                let site = Site::sqlite();
                super::$body(&site, &mut |_, meanwhile| {
                    let _lock = site.write_lock();
                    meanwhile();
                });
            }

            #[test]
            #[ignore = "needs PostgreSQL: run cargo xtask test"]
            fn postgres() {
                let builder = tenure_lab::Postgres::builder().setting("fsync", "off");
                let mut server = builder.start().unwrap();
                let site = Site::on(&server.fresh_database().unwrap());
                super::$body(&site, &mut |crash, meanwhile| {
                    if crash { server.crash() } else { server.stop() }.unwrap();
                    meanwhile();
                    server.start_again().unwrap();
                });
            }

            #[test]
            #[ignore = "needs MariaDB: run cargo xtask test"]
            fn mariadb_on_request() {
                use tenure_lab::Server;
                let mut server = tenure_lab::MariaDb::start().unwrap();
                super::$body(&Site::on(&server.url()), &mut |crash, meanwhile| {
                    if crash { server.kill() } else { server.stop() }.unwrap();
                    meanwhile();
                    server.revive().unwrap();
                });
            }
        }
    };
}
pub(crate) use through_outages;
