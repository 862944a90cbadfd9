//! The MySQL store, on MariaDB or on the MySQL in `TENURE_TEST_MYSQL_BIN`.

mod access;
mod conformance;
mod fence;
mod forgetting;
mod servers;
mod set_up;
mod work;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder};
use tenure::basis::{Outcome, Profile, Reply};
use tenure::{LeaseConfig, MemberId, Name, Token};
use tokio::sync::Mutex;

use crate::fence_sql::Session;
use crate::support::{brief, open};

/// An application's connection.
struct Client(Mutex<Conn>);

fn sqlstate(error: mysql_async::Error) -> String {
    match error {
        mysql_async::Error::Server(report) => report.state,
        other => other.to_string(),
    }
}

impl Session for Client {
    async fn connect(url: &str) -> Self {
        let options = OptsBuilder::from_opts(Opts::from_url(url).unwrap()).prefer_socket(false);
        Self(Mutex::new(Conn::new(options).await.unwrap()))
    }

    async fn abandoned_grant(url: &str, name: &str) -> Token {
        Puppet::join(url, brief()).await.take(name).await
    }

    /// The level is set for this transaction alone, where no procedure can find it out.
    async fn begin(&self, level: &str) {
        self.run(&format!("SET TRANSACTION ISOLATION LEVEL {level}")).await;
        self.run("START TRANSACTION WITH CONSISTENT SNAPSHOT").await;
    }

    async fn run(&self, sql: &str) {
        self.attempt(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }

    async fn number(&self, query: &str) -> i64 {
        self.0.lock().await.query_first(query).await.unwrap().unwrap()
    }

    async fn fence(&self, name: &str, token: Token) -> Result<(), String> {
        let arguments = (name, token.get(), "default");
        self.0.lock().await.exec_drop(tenure::fence::MYSQL, arguments).await.map_err(sqlstate)
    }
}

impl Client {
    /// Fails with the SQLSTATE.
    async fn attempt(&self, sql: &str) -> Result<(), String> {
        self.0.lock().await.query_drop(sql).await.map_err(sqlstate)
    }

    async fn passes(&self, name: &str, token: Token) -> bool {
        let fenced = self.fence(name, token).await;
        fenced.inspect_err(|code| assert_eq!(code, tenure::fence::MYSQL_STALE)).is_ok()
    }
}

/// A member that does only what the test tells it to, and so notices nothing.
struct Puppet {
    client: Client,
    id: MemberId,
}

impl Puppet {
    async fn join(url: &str, config: LeaseConfig) -> Self {
        open(url).await;
        let (client, id) = (Client::connect(url).await, MemberId::new(fastrand::u128(..)));
        let profile = Profile { id, label: Name::new("puppet").unwrap(), config, process: None };
        let (profile, duration) =
            (serde_json::to_string(&profile).unwrap(), config.duration().as_micros());
        let join = format!(
            "CALL tenure_join(1, 'default', '{id}', 'puppet', {duration}, '{profile}', '{id}', 1)"
        );
        client.run(&join).await;
        Self { client, id }
    }

    /// Releases (`r`) or claims (`c`) each of `names`. Several are offered as a run.
    async fn write(&self, kind: char, names: &[&str]) -> Vec<Outcome> {
        let item = |name: &&str| format!("{kind}{:020}{:04}{:08}{name}", 1, name.len(), 0);
        let (id, mut items, mut places) = (self.id, String::new(), Vec::new());
        for name in names {
            items += &item(name);
            places.push([items.len() - name.len() + 1, name.len()]);
        }
        if (2..=32).contains(&names.len()) {
            let (kind, places) = (kind.to_ascii_uppercase(), format!("{places:?}"));
            items = format!("{kind}{:020}{:04}{:08}{places}{items}", items.len(), 0, places.len());
        }
        let call = format!(
            "CALL tenure_write(1, 'default', '{id}', 0, 1, 0, NULL, NULL, FALSE, '', '{items}')"
        );
        let answer: Option<(String, Vec<u8>)> =
            self.client.0.lock().await.query_first(call).await.unwrap();
        match serde_json::from_str(&answer.unwrap().0).unwrap() {
            Reply::Written(written) => written.outcomes,
            other => panic!("{other:?}"),
        }
    }

    async fn take(&self, name: &str) -> Token {
        let outcomes = self.write('c', &[name]).await;
        let [Outcome::Granted(token)] = outcomes[..] else { panic!("{outcomes:?}") };
        token
    }
}
