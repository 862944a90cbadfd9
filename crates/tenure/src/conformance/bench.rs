//! A cluster for one case, and members whose every call the case makes itself.

use std::sync::Mutex;
use std::time::Duration;

use crate::basis::{Batch, Call, Claim, Epoch, Outcome, Profile, Pulse, Reply, Standing, Written};
use crate::{Cluster, Grant, Lease, LeaseConfig, MemberId, Name, Store, Token, lock, random_id};

/// No case lasts this long, so a member with this duration is never overdue.
pub const LONG: Duration = Duration::from_secs(300);

pub fn name(text: &str) -> Name {
    Name::new(text).expect("a valid name")
}

pub fn profile(label: &str, duration: Duration) -> Profile {
    let config = LeaseConfig::from_duration(duration).expect("a valid duration");
    Profile { id: random_id(), label: name(label), config, process: None }
}

/// A claim that waits its turn.
pub fn claim(lease: &str) -> Claim {
    Claim { name: name(lease), wait: true, jump: false }
}

/// A batch that changes nothing but the seq.
pub fn batch(member: MemberId, after: u64, seq: u64) -> Batch {
    Batch {
        member,
        after,
        seq,
        floor: 0,
        open: None,
        releases: Vec::new(),
        claims: Vec::new(),
        publications: Vec::new(),
        affirm: None,
        audit: false,
    }
}

pub struct Bench {
    pub cluster: Cluster,
    /// The same cluster through each handle on the store.
    handles: Vec<Cluster>,
    joined: Mutex<Vec<MemberId>>,
}

impl Bench {
    /// A new cluster, in which grants are allowed even if the store has just changed its epoch.
    pub async fn new(store: &Store) -> Self {
        let cluster = store.cluster(format!("conformance '{}", random_id())).expect("a valid name");
        let bench = Self::in_cluster(cluster);
        let mut opener = bench.join_as(profile("opener", LeaseConfig::MIN_DURATION)).await;
        let epoch = opener.epoch().await;
        assert!(opener.write(|batch| batch.open = Some(epoch)).await.history.open);
        bench.end(opener.id(), None).await;
        bench
    }

    pub fn in_cluster(cluster: Cluster) -> Self {
        Self { handles: vec![cluster.clone()], cluster, joined: Mutex::default() }
    }

    pub fn spread_over(self, stores: &[Store]) -> Self {
        let cluster = |store: &Store| Cluster { store: store.clone(), ..self.cluster.clone() };
        Self { handles: stores.iter().map(cluster).collect(), ..self }
    }

    pub fn handle(&self, index: usize) -> &Cluster {
        &self.handles[index % self.handles.len()]
    }

    /// Members take the handles in the order of their joining. Other calls take any.
    fn handle_for(&self, call: &Call) -> &Cluster {
        let member = match call {
            Call::Join { profile, .. } => Some(profile.id),
            Call::Renew { member, .. } | Call::Survey { member } => Some(*member),
            Call::Write(batch) => Some(batch.member),
            _ => None,
        };
        let joined = lock(&self.joined).iter().position(|&id| Some(id) == member);
        self.handle(joined.unwrap_or_else(|| fastrand::usize(..)))
    }

    /// Ends every member, and demands that nothing is left.
    pub async fn finish(self) {
        let joined = std::mem::take(&mut *lock(&self.joined));
        for member in joined {
            assert!(self.end(member, None).await, "an unconditional end was refused");
        }
        assert_eq!(self.list(None).await, [], "leases were left behind");
        assert_eq!(self.call(Call::Sweep).await, Reply::Overdue(Vec::new()));
    }

    pub async fn call(&self, call: Call) -> Reply {
        if let Call::Join { profile, .. } = &call {
            lock(&self.joined).push(profile.id);
        }
        let reply = self.handle_for(&call).store.call(&self.cluster.name, call).await;
        reply.unwrap_or_else(|error| panic!("a call failed: {error}"))
    }

    pub async fn pulse(&self, call: Call) -> Pulse {
        match self.call(call).await {
            Reply::Pulse(pulse) => pulse,
            other => panic!("expected a pulse, but got {other:?}"),
        }
    }

    pub async fn done(&self, call: Call) -> bool {
        match self.call(call).await {
            Reply::Done(done) => done,
            other => panic!("expected yes or no, but got {other:?}"),
        }
    }

    async fn leases(&self, call: Call) -> Vec<Lease> {
        match self.call(call).await {
            Reply::Leases(leases) => leases,
            other => panic!("expected leases, but got {other:?}"),
        }
    }

    pub async fn join(&self, label: &str) -> Actor<'_> {
        self.join_as(profile(label, LONG)).await
    }

    pub async fn join_as(&self, profile: Profile) -> Actor<'_> {
        assert_eq!(self.pulse(Call::Join { profile: profile.clone(), number: 1 }).await.seq, 1);
        Actor { bench: self, profile, seq: 1 }
    }

    /// A member whose heartbeat is overdue.
    pub async fn join_overdue(&self, label: &str) -> Actor<'_> {
        let actor = self.join_as(profile(label, LeaseConfig::MIN_DURATION)).await;
        tokio::time::sleep(LeaseConfig::MIN_DURATION * 3 / 2).await;
        actor
    }

    pub async fn end(&self, member: MemberId, beat: Option<u64>) -> bool {
        self.done(Call::End { member, beat }).await
    }

    pub async fn ask(&self, lease: &str, token: Token, successor: Option<MemberId>) -> bool {
        self.done(Call::Ask { name: name(lease), token, successor }).await
    }

    pub async fn turn(&self, lease: &str, period: Duration, caller: MemberId) -> bool {
        self.done(Call::Turn { name: name(lease), period, caller }).await
    }

    pub async fn list(&self, after: Option<Name>) -> Vec<Lease> {
        self.leases(Call::List { after, until: None }).await
    }

    pub async fn read(&self, lease: &str) -> Option<Lease> {
        self.leases(Call::Read { name: name(lease) }).await.pop()
    }

    pub async fn grant(&self, lease: &str) -> Grant {
        self.read(lease).await.and_then(|lease| lease.grant).expect("the lease has no grant")
    }

    pub async fn line(&self, lease: &str) -> Vec<MemberId> {
        let standbys = self.read(lease).await.into_iter().flat_map(|lease| lease.standbys);
        standbys.map(|standby| standby.id()).collect()
    }
}

pub struct Actor<'a> {
    bench: &'a Bench,
    pub profile: Profile,
    pub seq: u64,
}

impl Actor<'_> {
    pub fn id(&self) -> MemberId {
        self.profile.id
    }

    pub async fn renew(&self, beat: u64) -> Pulse {
        self.bench.pulse(Call::Renew { member: self.id(), beat }).await
    }

    pub async fn survey(&self) -> (Pulse, Vec<(Name, Standing)>) {
        match self.bench.call(Call::Survey { member: self.id() }).await {
            Reply::Survey(pulse, standings) => (pulse, standings),
            other => panic!("expected a survey, but got {other:?}"),
        }
    }

    pub async fn epoch(&self) -> Epoch {
        self.survey().await.0.history.epoch
    }

    /// Its rank for the one lease that it awaits, if that is free.
    pub async fn rank(&self) -> Option<u32> {
        match self.survey().await.1[..] {
            [(_, Standing::Free { rank, .. })] => Some(rank),
            [(_, Standing::Behind(_))] => None,
            ref other => panic!("expected one standing, but got {other:?}"),
        }
    }

    /// Sends the next batch, as `fill` leaves it.
    pub async fn write(&mut self, fill: impl FnOnce(&mut Batch)) -> Written {
        let mut next = batch(self.id(), self.seq, self.seq + 1);
        fill(&mut next);
        self.seq = next.seq;
        match self.bench.call(Call::Write(next)).await {
            Reply::Written(written) => written,
            other => panic!("expected the batch to apply, but got {other:?}"),
        }
    }

    pub async fn bid(&mut self, claim: Claim) -> Outcome {
        let mut outcomes = self.write(|batch| batch.claims.push(claim)).await.outcomes;
        assert_eq!(outcomes.len(), 1, "one claim has one outcome");
        outcomes.remove(0)
    }

    pub async fn take(&mut self, lease: &str) -> Token {
        match self.bid(claim(lease)).await {
            Outcome::Granted(token) => token,
            other => panic!("expected a grant, but got {other:?}"),
        }
    }

    pub async fn wait(&mut self, lease: &str) -> Standing {
        match self.bid(claim(lease)).await {
            Outcome::Waiting(standing) => standing,
            other => panic!("expected a place in line, but got {other:?}"),
        }
    }

    pub async fn release(&mut self, lease: &str) {
        self.write(|batch| batch.releases.push(name(lease))).await;
    }
}
