//! Epochs, and the pause in grants that follows a new one.

use std::time::Duration;

use super::{ClusterRow, Stored, Transaction};
use crate::Epoch;
use crate::basis::{Hint, History};

/// How long a lease duration counts as in recent use.
const RECENT: Duration = Duration::from_secs(24 * 3600);

impl Transaction<'_> {
    pub(super) fn cluster(&mut self) -> Stored<ClusterRow> {
        // Once a store has lost history, a new cluster may be one that it forgot, so it pauses too.
        Ok(self.tables.cluster()?.unwrap_or(ClusterRow {
            open_epoch: Epoch::default(),
            opened_at: 0,
            longest: Duration::ZERO,
            longest_at: self.now,
        }))
    }

    pub(super) fn history(&mut self) -> Stored<History> {
        let (cluster, epoch) = (self.cluster()?, self.store.epoch);
        Ok(History { epoch, open: cluster.open_epoch == epoch, longest: cluster.longest })
    }

    pub(super) fn record_duration(&mut self, duration: Duration) -> Stored<()> {
        let cluster = self.cluster()?;
        let age = self.age(cluster.longest_at);
        let longest = if age > RECENT && cluster.open_epoch == self.store.epoch {
            let members = self.tables.members()?;
            members.iter().map(|row| row.profile.config.duration()).fold(duration, Duration::max)
        } else if duration > cluster.longest || (duration == cluster.longest && age > RECENT / 24) {
            duration
        } else {
            return Ok(());
        };
        self.tables.put_cluster(&ClusterRow { longest, longest_at: self.now, ..cluster })
    }

    pub(super) fn open(&mut self, epoch: Epoch) -> Stored<()> {
        let cluster = self.cluster()?;
        if epoch != self.store.epoch || epoch == cluster.open_epoch {
            return Ok(());
        }
        self.tables.put_cluster(&ClusterRow { open_epoch: epoch, opened_at: self.now, ..cluster })
    }

    pub(super) fn forget(&mut self, known: Option<Epoch>) -> Stored<bool> {
        if known.is_some_and(|known| self.store.epoch > known) {
            return Ok(false);
        }
        self.store.epoch = Epoch(self.mint(known.unwrap_or(self.store.epoch).0));
        let members = self.tables.members()?;
        self.hints.extend(members.iter().map(|row| (row.profile.id, Hint::Look)));
        Ok(true)
    }
}
