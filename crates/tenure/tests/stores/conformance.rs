//! The conformance suite on every store, and on stores that are wrong on purpose.

use tenure::basis::{Basis, Call, Outcome, Reply, async_trait};
use tenure::memory::{Host, Memory};
use tenure::{Name, Store, StoreError, conformance};
use tenure_lab::{PgBouncer, Postgres, shared_database};

use crate::support::*;

async fn conforms(store: Store) {
    conformance::run(&store).await.unwrap_or_else(|failure| panic!("{failure}"));
}

fn rows_left(prefix: &str) -> String {
    let counts = ["members", "leases", "standbys"];
    format!("SELECT {}", counts.map(|it| format!("(SELECT count(*) FROM {prefix}{it})")).join("+"))
}

#[tokio::test]
async fn memory_conforms() {
    conforms(Memory::new().host().store()).await;
}

#[tokio::test]
async fn sqlite_conforms() {
    let store = File::new();
    conforms(Store::open(&store.url).await.unwrap()).await;
    assert_eq!(store.connect().query_row(&rows_left("tenure_"), [], |row| row.get(0)), Ok(0));
}

/// The database has the defaults that are least like the ones Tenure needs.
#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn postgres_conforms_whatever_the_defaults() {
    let url = shared_database();
    let app = App::connect(&url).await;
    for setting in [
        "default_transaction_isolation = serializable",
        "standard_conforming_strings = off",
        "search_path = ''",
        "synchronous_commit = off",
        "client_encoding = LATIN1",
    ] {
        app.run(&format!("ALTER DATABASE {} SET {setting}", tenure_lab::database_name(&url))).await;
    }
    conforms(Store::open(&url).await.unwrap()).await;
    assert_eq!(app.number(&rows_left("tenure.")).await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run cargo xtask test"]
async fn postgres_conforms_through_a_pooler_set_up_included() {
    let server = Postgres::start().unwrap();
    let pooler = PgBouncer::start(&server, &server.fresh_database().unwrap(), 2).unwrap();
    conforms(Store::open(&pooler.url()).await.unwrap()).await;
}

/// Memory, with its calls and replies tampered with.
struct Wrong(Host, fn(&mut Call), fn(&mut Reply));

#[async_trait]
impl Basis for Wrong {
    async fn call(&self, cluster: &Name, mut call: Call) -> Result<Reply, StoreError> {
        self.1(&mut call);
        let mut reply = self.0.call(cluster, call).await?;
        self.2(&mut reply);
        Ok(reply)
    }
}

async fn failed_case(on_call: fn(&mut Call), on_reply: fn(&mut Reply)) -> &'static str {
    let store = Store::from_basis(Wrong(Memory::new().host(), on_call, on_reply));
    conformance::run(&store).await.unwrap_err().case
}

#[tokio::test]
async fn the_suite_catches_a_store_that_ignores_a_condition() {
    let any_beat = |call: &mut Call| {
        if let Call::End { beat, .. } = call {
            *beat = None;
        }
    };
    let any_seq = |call: &mut Call| {
        if let Call::Write(batch) = call {
            batch.after = 0;
        }
    };
    let any_rank = |call: &mut Call| {
        if let Call::Write(batch) = call {
            batch.claims.iter_mut().for_each(|claim| claim.jump = true);
        }
    };
    let any_epoch = |call: &mut Call| {
        if let Call::Forget { known } = call {
            *known = None;
        }
    };
    assert_eq!(failed_case(any_beat, |_| ()).await, "an_end_is_conditional_on_the_beat");
    assert_eq!(failed_case(any_seq, |_| ()).await, "a_batch_applies_only_in_step");
    assert_eq!(failed_case(any_rank, |_| ()).await, "succession_is_by_order_of_registration");
    assert_eq!(failed_case(any_epoch, |_| ()).await, "epochs_rise_past_what_is_known");
}

#[tokio::test]
async fn the_suite_catches_a_store_that_answers_wrongly() {
    let second_holder = |reply: &mut Reply| {
        if let Reply::Written(written) = reply
            && let [outcome @ Outcome::Busy(_)] = &mut written.outcomes[..]
        {
            *outcome = Outcome::Granted(tenure::Token::MAX);
        }
    };
    let short_pages = |reply: &mut Reply| {
        if let Reply::Leases(leases) = reply {
            leases.truncate(500);
        }
    };
    // No scripted case has a member with two requests, so only the random calls find this.
    let one_request = |reply: &mut Reply| {
        if let Reply::Pulse(pulse) | Reply::Survey(pulse, _) = reply {
            pulse.asked.truncate(1);
        }
    };
    assert_eq!(failed_case(|_| (), second_holder).await, "a_lease_has_one_holder");
    assert_eq!(failed_case(|_| (), short_pages).await, "lists_are_paged_in_byte_order");
    assert_eq!(failed_case(|_| (), one_request).await, "random_calls_are_answered_as_in_memory");
}
