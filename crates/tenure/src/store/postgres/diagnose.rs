//! What about a PostgreSQL server helps or harms Tenure. An ordinary role can ask all of it.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::Value;
use tenure_libpq::Target;
use tokio::sync::Notify;
use tokio_postgres::AsyncMessage;

use super::errors;
use super::pool::{CHANNEL_PREFIX, Link};
use crate::basis::Finding;
use crate::{StoreError, StoreErrorKind};

/// A snapshot is old from this many seconds, or from this many transactions behind.
const OLD_SECONDS: f64 = 10.0;
const OLD_TRANSACTIONS: i64 = 1000;

/// Enough for one process to replace its connections while the server still counts the old ones.
const SPARE_CONNECTIONS: i64 = 5;
const MORE_CONNECTIONS: &str =
    "raise max_connections or add a pooler: a stalled heartbeat needs a new connection";

const FACTS: &str = "SELECT json_build_object(
    'version', current_setting('server_version'),
    'role', quote_ident(current_user),
    'may_call', has_function_privilege('tenure.call(integer, text, jsonb)', 'EXECUTE'),
    'fsync', current_setting('fsync'),
    'commit', current_setting('synchronous_commit'),
    'standbys', current_setting('synchronous_standby_names'),
    'replicas', (SELECT count(*) FROM pg_stat_replication),
    'connections', (SELECT sum(numbackends) FROM pg_stat_database),
    'most_connections', current_setting('max_connections')::integer
        - current_setting('superuser_reserved_connections')::integer,
    'oldest', (SELECT to_json(holders) FROM (
        SELECT format('process %s (role %s, application %L)', pid, usename, application_name) AS who,
            format('SELECT pg_terminate_backend(%s)', pid) AS remedy,
            greatest(age(backend_xmin), age(backend_xid)) AS behind,
            extract(epoch FROM now() - xact_start) AS seconds
        FROM pg_stat_activity
        WHERE pid <> pg_backend_pid() AND coalesce(backend_xmin, backend_xid) IS NOT NULL
            AND usename IS NOT NULL AND (datname IS NULL OR datname = current_database())
        UNION ALL SELECT format('prepared transaction %L', gid), format('ROLLBACK PREPARED %L', gid),
            age(transaction), extract(epoch FROM now() - prepared) FROM pg_prepared_xacts
        UNION ALL SELECT format('replication slot %L', slot_name),
            format('SELECT pg_drop_replication_slot(%L)', slot_name), age(xmin), NULL
        FROM pg_replication_slots WHERE xmin IS NOT NULL
        ORDER BY 3 DESC LIMIT 1) holders))";

pub async fn server(link: &Link, target: &Target) -> Result<Vec<Finding>, StoreError> {
    let facts = link.value(FACTS).await.map_err(|error| errors::of_query(&error))?;
    let facts: Value = facts.and_then(|it| it.parse().ok()).ok_or_else(StoreError::misfit)?;
    let mut findings = vec![
        Finding::ok("store", format!("PostgreSQL {} answers", text(&facts["version"]))),
        grants(&facts),
        durability(&facts),
        replicas(&facts),
        snapshots(&facts["oldest"]),
        clock(link).await?,
    ];
    match pooler(link, target).await {
        Ok(pooler) => findings.extend([connections(&facts), pooler]),
        Err(error) if error.kind() == StoreErrorKind::Unreachable => {
            findings.push(Finding::problem("connections", error.to_string(), MORE_CONNECTIONS));
        }
        Err(error) => return Err(error),
    }
    Ok(findings)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn grants(facts: &Value) -> Finding {
    let role = text(&facts["role"]);
    if facts["may_call"] == true {
        return Finding::ok("grants", format!("{role} may hold leases and call the fence"));
    }
    let advice = format!("GRANT EXECUTE ON FUNCTION tenure.call TO {role}");
    Finding::problem("grants", format!("{role} may call the fence, but not hold leases"), advice)
}

fn durability(facts: &Value) -> Finding {
    if facts["fsync"] == "off" {
        let found = "fsync is off, so a power cut can damage the store";
        return Finding::problem("durability", found, "set fsync = on");
    }
    if facts["commit"] == "off" {
        let found = "synchronous_commit is off; Tenure turns it on for its own commits";
        return Finding::warning("durability", found, "turn it on for your fenced writes too");
    }
    Finding::ok("durability", "commits reach the disk before they are confirmed")
}

fn replicas(facts: &Value) -> Finding {
    let count = facts["replicas"].as_i64().unwrap_or_default();
    let awaited = !text(&facts["standbys"]).is_empty() && facts["commit"] != "local";
    if awaited && count == 0 {
        let found = "commits wait for a synchronous standby, and none is connected";
        return Finding::problem("replicas", found, "start it, or clear synchronous_standby_names");
    } else if awaited {
        return Finding::ok("replicas", "commits wait for a synchronous standby");
    } else if count == 0 {
        return Finding::ok("replicas", "none is connected");
    }
    Finding::warning(
        "replicas",
        format!("{count} asynchronous; promoting one can lose the latest grants"),
        "stop the old primary before promoting, or set synchronous_standby_names",
    )
}

fn snapshots(oldest: &Value) -> Finding {
    let Some(behind) = oldest["behind"].as_i64() else {
        return Finding::ok("snapshots", "none is open");
    };
    let seconds = oldest["seconds"].as_f64();
    let age = seconds.map(|seconds| format!(", {seconds:.0}s old")).unwrap_or_default();
    let found =
        format!("the oldest is {behind} transactions behind{age}: {}", text(&oldest["who"]));
    if behind < OLD_TRANSACTIONS && seconds.is_none_or(|seconds| seconds < OLD_SECONDS) {
        return Finding::ok("snapshots", found);
    }
    let advice = format!(
        "it keeps dead rows, which slows leases; let it end, or {}",
        text(&oldest["remedy"])
    );
    Finding::warning("snapshots", found, advice)
}

fn connections(facts: &Value) -> Finding {
    let [used, most] =
        ["connections", "most_connections"].map(|it| facts[it].as_i64().unwrap_or(0));
    let found = format!("{used} of {most} are in use");
    if most.saturating_sub(used) >= SPARE_CONNECTIONS.max(most / 10) {
        return Finding::ok("connections", found);
    }
    Finding::warning("connections", found, MORE_CONNECTIONS)
}

async fn clock(link: &Link) -> Result<Finding, StoreError> {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let (before, theirs, after) =
        (now(), link.value("SELECT extract(epoch FROM clock_timestamp())").await, now());
    let theirs = theirs.map_err(|error| errors::of_query(&error))?;
    let theirs: f64 = theirs.and_then(|it| it.parse().ok()).ok_or_else(StoreError::misfit)?;
    Ok(Finding::of_clock(before, theirs, after))
}

/// Sends a notification from one connection to another, which a transaction pooler cannot pass on.
async fn pooler(sender: &Link, target: &Target) -> Result<Finding, StoreError> {
    let heard = Arc::new(Notify::new());
    let hear = heard.clone();
    let listener = target.connect(move |message| {
        if matches!(message, AsyncMessage::Notification(_)) {
            hear.notify_one();
        }
    });
    let listener = listener.await.map_err(|error| errors::of_connect(&error))?;
    let channel = format!("{CHANNEL_PREFIX}{}", crate::random_id());
    let exchange = async {
        listener.batch_execute(&format!("LISTEN {channel}")).await?;
        sender.value(&format!("NOTIFY {channel}")).await
    };
    exchange.await.map_err(|error| errors::of_query(&error))?;
    Ok(match tokio::time::timeout(Duration::from_secs(1), heard.notified()).await {
        Ok(()) => Finding::ok("pooler", "none is in the way: notifications arrive"),
        Err(_) => Finding::warning(
            "pooler",
            "notifications do not arrive, as behind a transaction pooler; standbys poll instead",
            "nothing; or connect directly, for takeovers in milliseconds instead of a quarter second",
        ),
    })
}
