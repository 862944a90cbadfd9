//! Noticing that the store has gone back. Kubernetes has no sign of that but its revisions.

use crate::MemberId;

#[derive(Default)]
pub struct History {
    /// The revision of this process's latest write.
    pub highest: i64,
    /// A name for the store as it is now, from the sight of a restore until the store has that name.
    pub new_identity: Option<MemberId>,
}

impl History {
    /// Takes the `revision` of a write that was sent after the one of `earlier` was answered.
    pub fn note_write(&mut self, earlier: i64, revision: i64) {
        if revision <= earlier {
            self.note_restore();
        }
        self.highest = self.highest.max(revision);
    }

    pub fn note_restore(&mut self) {
        self.highest = 0;
        self.new_identity.get_or_insert_with(crate::random_id);
    }
}
