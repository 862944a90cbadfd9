//! What about a MySQL server helps or harms Tenure. An ordinary user can ask all of it.

use std::time::{SystemTime, UNIX_EPOCH};

use super::errors;
use super::link::{Link, Variables};
use super::target::{Host, SslMode, Target};
use crate::StoreError;
use crate::basis::Finding;
use crate::records::MAX_COMMIT_BYTES;

/// Enough for one process to replace its connections while the server still counts the old ones.
const SPARE_CONNECTIONS: usize = 5;

const FACTS: &str = "SHOW GLOBAL VARIABLES WHERE variable_name IN (
        'version', 'innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog', 'binlog_format',
        'max_allowed_packet', 'max_connections', 'group_replication_group_name');
    SHOW GLOBAL STATUS WHERE variable_name IN (
        'Threads_connected', 'Rpl_semi_sync_master_status', 'Rpl_semi_sync_source_status')";

pub async fn server(link: &mut Link, target: &Target) -> Result<Vec<Finding>, StoreError> {
    let facts = Variables::new(link.query(FACTS).await.map_err(|error| errors::of_query(&error))?);
    let version = facts.get("version");
    let product = if version.contains("MariaDB") { "MariaDB" } else { "MySQL" };
    let number = version.split('-').next().unwrap_or_default();
    Ok(vec![
        Finding::ok("store", format!("{product} {number} answers")),
        encryption(link, target),
        durability(&facts),
        replicas(&facts),
        packets(&facts),
        clock(link).await?,
        connections(&facts),
    ])
}

fn encryption(link: &Link, target: &Target) -> Finding {
    let found = match (&target.hosts[..], target.ssl_mode) {
        ([Host::Socket(_)], _) => "none is needed on a socket",
        (_, SslMode::Disabled) => "off, as the URL says",
        (_, SslMode::VerifyCa | SslMode::VerifyIdentity) => "TLS, with a verified certificate",
        _ if link.is_encrypted() => "TLS, without a check of the certificate",
        _ => "the server offers no TLS; ssl-mode=DISABLED would spare each start a connection",
    };
    Finding::ok("encryption", found)
}

fn durability(facts: &Variables) -> Finding {
    let flush = facts.get("innodb_flush_log_at_trx_commit");
    if ["0", "2"].contains(&flush) {
        let found = format!(
            "innodb_flush_log_at_trx_commit is {flush}, so a crash can lose confirmed messages"
        );
        return Finding::problem("durability", found, "set innodb_flush_log_at_trx_commit = 1");
    } else if facts.is_on("log_bin") && facts.get("sync_binlog") != "1" {
        let found =
            "sync_binlog is not 1, so a power cut can lose confirmed commits, here or on replicas";
        return Finding::warning("durability", found, "set sync_binlog = 1");
    }
    Finding::ok("durability", "commits reach the disk before they are confirmed")
}

fn replicas(facts: &Variables) -> Finding {
    let is_semi_synchronous =
        facts.is_on("Rpl_semi_sync_master_status") || facts.is_on("Rpl_semi_sync_source_status");
    if !facts.is_on("log_bin") {
        return Finding::ok("replicas", "none: there is no binary log");
    } else if facts.get("binlog_format") == "STATEMENT" {
        let found = "binlog_format is STATEMENT, under which the server refuses Tenure's writes";
        return Finding::problem("replicas", found, "set binlog_format to ROW or MIXED");
    } else if is_semi_synchronous || !facts.get("group_replication_group_name").is_empty() {
        return Finding::ok("replicas", "commits wait for another server");
    }
    Finding::ok("replicas", "commits wait for none, so promoting one can lose the latest")
}

fn packets(facts: &Variables) -> Finding {
    let limit = facts.number("max_allowed_packet");
    if limit >= MAX_COMMIT_BYTES {
        return Finding::ok("packets", "max_allowed_packet has room for the largest record");
    }
    let found = format!("max_allowed_packet is {limit}, so larger records are refused");
    Finding::warning("packets", found, "set max_allowed_packet = 16M, or more")
}

fn connections(facts: &Variables) -> Finding {
    let (used, most) = (facts.number("Threads_connected"), facts.number("max_connections"));
    let found = format!("{used} of {most} are in use");
    if most.saturating_sub(used) >= SPARE_CONNECTIONS.max(most / 10) {
        return Finding::ok("connections", found);
    }
    let advice = "raise max_connections: a stalled heartbeat needs a new connection";
    Finding::warning("connections", found, advice)
}

async fn clock(link: &mut Link) -> Result<Finding, StoreError> {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let (before, theirs, after) = (now(), link.value("SELECT UNIX_TIMESTAMP(NOW(6))").await, now());
    let theirs = theirs.map_err(|error| errors::of_query(&error))?;
    Ok(Finding::of_clock(before, theirs.ok_or_else(StoreError::misfit)?, after))
}
