//! Removing the nodes of a scratch cluster.

use futures_util::future::try_join_all;
use tenure_core::rules::Stored;
use zookeeper_client::Error;

use super::Ensemble;
use super::connection::Connection;
use super::errors::Act;
use crate::Name;

impl Ensemble {
    /// Containers and the nodes of sessions may go by themselves meanwhile.
    pub(super) async fn discard(&self, cluster: &Name) -> Stored<()> {
        let connection = self.common(None).await?;
        let synced = connection.ask(connection.client.sync("/")).await;
        synced.map_err(|error| self.failure(error, Act::Read, "/"))?;
        let (mut levels, mut next) = (Vec::new(), vec![self.layout.cluster(cluster)]);
        while !next.is_empty() {
            let below = try_join_all(next.iter().map(|node| self.below(&connection, node))).await?;
            levels.push(std::mem::replace(&mut next, below.concat()));
        }
        while let Some(level) = levels.pop() {
            try_join_all(level.iter().map(|node| self.remove(&connection, node))).await?;
        }
        Ok(())
    }

    async fn below(&self, connection: &Connection, node: &str) -> Stored<Vec<String>> {
        match connection.ask(connection.client.list_children(node)).await {
            Ok(children) => Ok(children.iter().map(|child| format!("{node}/{child}")).collect()),
            Err(Error::NoNode) => Ok(Vec::new()),
            Err(error) => Err(self.failure(error, Act::Read, node)),
        }
    }

    async fn remove(&self, connection: &Connection, node: &str) -> Stored<()> {
        match connection.ask(connection.client.delete(node, None)).await {
            Ok(()) | Err(Error::NoNode) => Ok(()),
            Err(error) => Err(self.failure(error, Act::Delete, node)),
        }
    }
}
