//! Setting the store up, the nodes on the way to others, and their ACLs.
//!
//! ZooKeeper's nodes inherit no rights. Here each new one gets those of its parent, except that a
//! user's path and documents are not left open to anyone.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::{join3, try_join};
use tenure_core::rules::Stored;
use zookeeper_client::{Acl, Acls, AuthId, CreateMode, Error, Permission};

use super::Ensemble;
use super::connection::Connection;
use super::errors::Act;
use super::layout::parent;
use crate::lock;

/// The ACLs of new nodes.
#[derive(Default)]
pub struct Rights {
    /// For those right below the URL's path.
    pub latches: Vec<Acl>,
    /// For all of Tenure's own.
    pub documents: Vec<Acl>,
}

pub fn is_open_to_anyone(acl: &[Acl]) -> bool {
    let changes = [Permission::CREATE, Permission::WRITE, Permission::DELETE];
    let allows = |entry: &Acl| changes.iter().any(|&change| entry.permission().has(change));
    acl.iter().any(|entry| entry.scheme() == "world" && allows(entry))
}

impl Ensemble {
    /// Checks the server's version, learns its time, and sets the store up if it is new.
    pub(super) async fn greet(&self, connection: &Connection) -> Stored<()> {
        let (client, home) = (&connection.client, &self.layout.home);
        let (sent, before) = (Instant::now(), self.history.latest_zxid());
        // A server before 3.6 has no such request.
        let mut reader = client.new_multi_reader();
        reader.add_get_data("/").expect("the root is a node");
        let (version, touched) = (reader.commit(), client.set_data(home, &[], None));
        let acl = |node| self.acl(connection, node);
        let acls = try_join(acl(self.layout.root()), acl(home));
        let (version, touched, acls) = connection.ask(join3(version, touched, acls)).await;
        version.map_err(|error| self.failure(error, Act::Read, "/"))?;
        let (Some(latches), Some(documents)) = acls? else {
            self.make(connection, home).await?;
            return Box::pin(self.greet(connection)).await;
        };
        *lock(&self.rights) = Arc::new(Rights { latches, documents });
        // One who may only read goes by its own clock.
        if let Ok(stat) = &touched {
            self.clock.note(sent, stat.mtime);
            self.history.note(before, stat.mzxid);
        }
        let count = self.count(connection, touched).await?;
        *lock(&connection.count) = count;
        Ok(())
    }

    /// The ACL of `node` for its children, if it exists. Only an administrator of the node is shown
    /// its digests, so any other stands in for those users.
    async fn acl(&self, connection: &Connection, node: &str) -> Stored<Option<Vec<Acl>>> {
        let usable = |entry: Acl| match (entry.scheme(), entry.id().ends_with(":x")) {
            ("digest", true) => {
                self.target.user.as_ref().map(|_| Acl::new(entry.permission(), AuthId::authed()))
            }
            _ => Some(entry),
        };
        match connection.ask(connection.client.get_acl(node)).await {
            Ok((acl, _)) => Ok(Some(acl.into_iter().filter_map(usable).collect())),
            Err(Error::NoNode) => Ok(None),
            Err(error) => Err(self.failure(error, Act::Read, node)),
        }
    }

    /// Makes `node` and its ancestors, as far as they are missing.
    pub(super) async fn make(&self, connection: &Connection, mut node: &str) -> Stored<()> {
        let mut missing = Vec::new();
        let mut acl = loop {
            match self.acl(connection, node).await? {
                Some(acl) => break acl,
                None => missing.push(node),
            }
            node = parent(node);
        };
        for node in missing.into_iter().rev() {
            let is_guarded = node == self.layout.root() || node == self.layout.home;
            if is_guarded && self.target.user.is_some() && is_open_to_anyone(&acl) {
                acl = vec![Acl::new(Permission::ALL, AuthId::authed())];
            }
            let is_container = self.layout.is_container(node);
            let mode = if is_container { CreateMode::Container } else { CreateMode::Persistent };
            let options = mode.with_acls(Acls::new(&acl));
            match connection.ask(connection.client.create(node, &[], &options)).await {
                // If a container above has gone meanwhile, the caller comes back.
                Ok(_) | Err(Error::NodeExists | Error::NoNode) => {}
                Err(error) => return Err(self.failure(error, Act::Create, node)),
            }
        }
        Ok(())
    }
}
