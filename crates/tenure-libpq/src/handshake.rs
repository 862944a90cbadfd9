//! One attempt on one address: socket, TLS, log-in, and the check that the server accepts writes.

use std::sync::Arc;

use secrecy::ExposeSecret;
use tokio_postgres::{Client, Config, SimpleQueryMessage};

use crate::connection::OnMessage;
use crate::error::Failure;
use crate::host::Host;
use crate::settings::Settings;
use crate::socket::{self, Address};
use crate::tls::{Negotiated, SslMode};
use crate::wire::{Driver, Wire};
use crate::{ConnectErrorKind, Connection, passfile};

type Session = (Client, Driver);

pub(crate) struct Handshake<'a> {
    pub settings: &'a Settings,
    pub host: &'a Host,
    pub address: Address,
}

impl Handshake<'_> {
    pub async fn run(&self, on_message: &OnMessage) -> Result<Connection, Failure> {
        let (client, driver) = self.establish().await?;
        let reported_writable = ["in_hot_standby", "default_transaction_read_only"]
            .iter()
            .all(|name| driver.parameter(name) == Some("off"));
        let connection = Connection::spawn(client, driver, Arc::clone(on_message));
        // Old servers report neither, and a pooler may repeat what a standby said before its promotion.
        if reported_writable || accepts_writes(&connection).await? {
            Ok(connection)
        } else {
            Err(Failure::new(ConnectErrorKind::ReadOnly, "the server is read-only"))
        }
    }

    async fn establish(&self) -> Result<Session, Failure> {
        // As in libpq, sslmode does not apply to Unix sockets.
        let mode =
            if self.address == Address::Unix { SslMode::Disable } else { self.settings.tls.mode };
        if matches!(mode, SslMode::Disable | SslMode::Allow) {
            return match self.log_in(self.open().await?).await {
                Err(first) if mode == SslMode::Allow && may_depend_on_tls(&first) => {
                    match self.negotiate().await {
                        Ok(Negotiated::Secured(wire)) => {
                            self.log_in(wire).await.map_err(|second| both(first, "with", second))
                        }
                        Ok(Negotiated::Declined(_)) => Err(first),
                        Err(second) => Err(both(first, "with", second)),
                    }
                }
                outcome => outcome,
            };
        }
        let over_tls = match self.negotiate().await {
            Ok(Negotiated::Secured(wire)) => self.log_in(wire).await,
            Ok(Negotiated::Declined(wire)) if mode == SslMode::Prefer => {
                return self.log_in(wire).await;
            }
            Ok(Negotiated::Declined(_)) => {
                Err(Failure::new(ConnectErrorKind::Tls, "the server does not offer TLS").advise(
                    "turn ssl on in the server, or lower sslmode if the network is trusted",
                ))
            }
            Err(failure) => Err(failure),
        };
        match over_tls {
            Err(first) if mode == SslMode::Prefer && may_depend_on_tls(&first) => self
                .log_in(self.open().await?)
                .await
                .map_err(|second| both(first, "without", second)),
            outcome => outcome,
        }
    }

    async fn open(&self) -> Result<Wire, Failure> {
        Ok(socket::open(self.host, self.address, &self.settings.tcp).await?)
    }

    async fn negotiate(&self) -> Result<Negotiated, Failure> {
        self.settings.tls.negotiate(self.open().await?, &self.host.name).await
    }

    async fn log_in(&self, wire: Wire) -> Result<Session, Failure> {
        let Settings { user, database, application_name, channel_binding, .. } = self.settings;
        let mut config = Config::new();
        config
            .user(user)
            .dbname(database)
            .application_name(application_name)
            .channel_binding(*channel_binding);
        if let Some(options) = &self.settings.server_options {
            config.options(options);
        }
        let remark = self.add_password(&mut config);
        wire.log_in(config).await.map_err(Failure::from).map_err(|failure| match remark {
            Some(remark) if failure.kind == ConnectErrorKind::Denied => {
                Failure { cause: format!("{} ({remark})", failure.cause), ..failure }
            }
            _ => failure,
        })
    }

    /// Returns what the user should know about the password file if the server then denies access.
    fn add_password(&self, config: &mut Config) -> Option<String> {
        let Settings { user, database, password, passfile, .. } = self.settings;
        if let Some(password) = password {
            config.password(password.expose_secret());
            return None;
        }
        let file = passfile.as_ref()?;
        match passfile::look_up(
            file,
            [self.host.name_in_passfile(), &self.host.port.to_string(), database, user],
        ) {
            Ok(password) => {
                config.password(password?.expose_secret());
                Some(format!("the password came from {}", file.display()))
            }
            Err(why_ignored) => Some(why_ignored),
        }
    }
}

/// `pg_hba.conf` can have different rules with and without TLS, so the server's refusal is worth a second try.
///
/// A failed TLS handshake is not, although libpq would go on in the clear: rustls accepts less than OpenSSL, and
/// would then leave unencrypted a connection that `psql` encrypts.
fn may_depend_on_tls(failure: &Failure) -> bool {
    failure.is_refusal && matches!(failure.kind, ConnectErrorKind::Denied | ConnectErrorKind::Tls)
}

fn both(first: Failure, with_or_without: &str, second: Failure) -> Failure {
    if first.cause == second.cause {
        return first;
    }
    let cause = format!("{}, and {with_or_without} TLS: {}", first.cause, second.cause);
    Failure { cause, ..if may_depend_on_tls(&second) { first } else { second } }
}

async fn accepts_writes(client: &Client) -> Result<bool, Failure> {
    let reply = client.simple_query("SHOW transaction_read_only").await?;
    Ok(reply.iter().any(|it| matches!(it, SimpleQueryMessage::Row(row) if matches!(row.try_get(0), Ok(Some("off"))))))
}
