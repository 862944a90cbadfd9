//! The program's side of a script.

use std::time::Duration;

use futures_util::future::try_join_all;
use tenure::queue::{
    Client, ClientError, ClientOptions, Consumer, Delivery, DialErrorKind, Policy, Transaction,
};

use super::server::{Line, Servers};

pub struct Program {
    client: Client,
    consumer: Option<Consumer>,
    received: Vec<Delivery>,
    transaction: Transaction,
}

impl Program {
    pub fn start(line: &Line<'_>, servers: &Servers) -> Self {
        let names = line.words[1..].iter().filter(|word| !word.contains('='));
        let mut options = ClientOptions::new(names.map(|it| servers.address(it)));
        let time = |name| line.option(name).map(|it| Duration::from_millis(it.parse().unwrap()));
        options.timeout = time("timeout").unwrap_or(options.timeout);
        options.access.heart_beat = time("heart-beat").unwrap_or(options.access.heart_beat);
        if let Some((user, password)) = line.option("login").zip(line.option("passcode")) {
            options = options.login(user, password);
        }
        let client = Client::new(options.policy(Policy::First)).unwrap();
        Self { transaction: client.transaction(), client, consumer: None, received: Vec::new() }
    }

    /// Returns the line that a script would say of the outcome.
    pub async fn call(&mut self, call: &str) -> String {
        let cause = match self.try_call(&call.split(' ').collect::<Vec<_>>()).await {
            Ok(None) => return "returns".to_owned(),
            Ok(Some(result)) => return format!("returns {result}"),
            Err(ClientError::InDoubt(_)) => "in-doubt",
            Err(ClientError::TimedOut(_)) => "timed-out",
            Err(ClientError::Refused(refusal)) => refusal.code(),
            Err(ClientError::Ended(closure)) => closure.code(),
            Err(ClientError::Connect(it)) if it.kind == DialErrorKind::Credentials => "credentials",
            Err(other) => &other.to_string(),
        };
        format!("fails {cause}")
    }

    async fn try_call(&mut self, words: &[&str]) -> Result<Option<String>, ClientError> {
        match *words {
            ["send", to, body] => self.client.send(&to.parse()?, body).await?,
            ["consume", from] => self.consumer = Some(self.client.consume(&from.parse()?).await?),
            ["receive"] => {
                let delivery = self.consumer.as_mut().unwrap().receive().await?;
                let result = format!("{} {}", delivery.text().unwrap(), delivery.count());
                self.received.push(delivery);
                return Ok(Some(result));
            }
            ["ack"] => drop(try_join_all(self.received.drain(..).map(Delivery::ack)).await?),
            ["stage", to, body] => self.transaction.send(&to.parse()?, body)?,
            ["commit"] => {
                self.received.drain(..).try_for_each(|it| self.transaction.ack(it))?;
                std::mem::replace(&mut self.transaction, self.client.transaction())
                    .commit()
                    .await?;
            }
            ["close"] => self.client.close().await?,
            _ => panic!("no such call"),
        }
        Ok(None)
    }
}
