//! The tables and procedures, made on first use.
//!
//! DDL is not transactional here, so every statement can be repeated, and the next start finishes a
//! set-up that was cut off.

use super::errors;
use super::link::Link;
use crate::store::other_format;
use crate::{Name, StoreError, StoreErrorKind};

pub const FORMAT: i64 = 1;

/// Statements end in `//`.
const OBJECTS: [&str; 8] = [
    include_str!("sql/tables.sql"),
    include_str!("sql/history.sql"),
    include_str!("sql/fence.sql"),
    include_str!("sql/runs.sql"),
    include_str!("sql/leases.sql"),
    include_str!("sql/members.sql"),
    include_str!("sql/records.sql"),
    include_str!("sql/entry.sql"),
];

/// A procedure keeps the mode and the character set that it was created under.
const PREAMBLE: &str =
    "SET NAMES utf8mb4, autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'//\n";

/// What the SQL files write in braces, for want of stored functions. Each may use later ones.
const PHRASES: [(&str, &str); 19] = [
    ("{table}", "ENGINE = InnoDB ROW_FORMAT = DYNAMIC COMMENT = 'Tenure'"),
    // The ways in run with their creator's rights, so no user needs any on a table.
    ("{entry}", "SQL SECURITY DEFINER"),
    ("{inner}", "SQL SECURITY INVOKER"),
    (
        "{on error}",
        "DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ROLLBACK; DO RELEASE_ALL_LOCKS(); RESIGNAL; END;",
    ),
    // Any statement that finds no row runs the handler that sets the flag.
    ("{fetch}", "SET v_finished = FALSE; FETCH"),
    (
        "{item}",
        "DECLARE v_at INT DEFAULT 1; DECLARE v_kind BINARY(1); DECLARE v_number BIGINT;
    DECLARE v_first_size, v_second_size INT; DECLARE v_first VARBINARY(1028); DECLARE v_second LONGBLOB;",
    ),
    // Reads what `Items` writes.
    (
        "{next item}",
        "SET v_kind = SUBSTRING(v_items, v_at, 1), v_number = SUBSTRING(v_items, v_at + 1, 20),
            v_first_size = SUBSTRING(v_items, v_at + 21, 4), v_second_size = SUBSTRING(v_items, v_at + 25, 8),
            v_first = SUBSTRING(v_items, v_at + 33, v_first_size),
            v_second = SUBSTRING(v_items, v_at + 33 + v_first_size, v_second_size),
            v_at = v_at + 33 + v_first_size + v_second_size;",
    ),
    (
        "{run}",
        "JSON_TABLE(v_places, '$[*]' COLUMNS (place INT PATH '$[0]', size INT PATH '$[1]')) r",
    ),
    ("{run name}", "SUBSTRING(v_run, r.place, r.size)"),
    ("{read only}", "CONCAT(@@global.read_only) NOT IN ('0', 'OFF')"),
    ("{ended}", "CONCAT('tenure:', CRC32(DATABASE()), ':', v_token)"),
    ("{server}", "CAST(CONCAT_WS(' ', @@hostname, @@port, @@global.server_id) AS BINARY)"),
    ("{held}", "tenure_leases l FORCE INDEX (by_holder)"),
    (
        "{line}",
        "tenure_standbys s FORCE INDEX (PRIMARY)
        STRAIGHT_JOIN tenure_members m ON m.cluster = s.cluster AND m.id = s.standby",
    ),
    (
        "{range}",
        "tenure_records FORCE INDEX (PRIMARY)
        WHERE cluster = v_cluster AND path >= v_from AND path < v_until AND version > v_known",
    ),
    ("{free since}", "GREATEST(COALESCE(l.changed_at, 0), COALESCE(k.opened_at, 0))"),
    // A time in the future counts as old too, or a clock that was set back would keep it fresh.
    ("{overdue}", "(ABS({now} - m.beat_at) > m.duration)"),
    (
        "{member info}",
        r#"CONCAT('{"profile":', m.profile, ',"beat":', m.beat, ',"age":', ABS({now} - m.beat_at), '}')"#,
    ),
    ("{now}", "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))"),
];

/// What a user who runs Tenure must be allowed to execute.
const ENTRIES: [&str; 15] = [
    "format", "join", "renew", "write", "survey", "end", "sweep", "forget", "list", "ask", "turn",
    "scan", "commit", "dissolve", "wake",
];

fn statements() -> String {
    let text = format!("{PREAMBLE}\n{}", OBJECTS.join("\n"));
    let text = text.replace("{format}", &FORMAT.to_string());
    PHRASES.iter().fold(text, |text, (phrase, meaning)| text.replace(phrase, meaning))
}

/// What an administrator runs in place of the first use. `user` is `name` or `name@host`.
pub fn script(user: Option<&Name>) -> String {
    let quoted = |part: &str| format!("`{}`", part.replace('`', "``"));
    let (off, user) = match user.map(Name::as_str) {
        Some(user) => match user.rsplit_once('@') {
            Some((name, host)) => ("", format!("{}@{}", quoted(name), quoted(host))),
            None => ("", quoted(user)),
        },
        None => ("-- ", "USER".to_owned()),
    };
    let grant = |name: &&str| format!("{off}GRANT EXECUTE ON PROCEDURE tenure_{name} TO {user};");
    format!(
        "-- Run this with the mysql client, in the store's database.\nDELIMITER //\n\n{}\nDELIMITER ;\n\n\
         -- This is enough for the fence.\n{}\n-- A user who runs Tenure needs these.\n{}",
        statements(),
        grant(&"fence"),
        ENTRIES.iter().map(grant).collect::<Vec<_>>().join("\n"),
    )
}

/// Checks the format, and makes what is missing. A current store sees no DDL. Returns whether
/// `link` is still fit for calls.
pub async fn ensure(link: &mut Link) -> Result<bool, StoreError> {
    if is_current(link).await? {
        return Ok(true);
    }
    // The lock goes with the session, which a client that freezes here soon loses.
    let turn = "SET wait_timeout = 5, lock_wait_timeout = 8;
        SELECT GET_LOCK(CONCAT('tenure:', CRC32(DATABASE())), 8)";
    if link.value::<i64>(turn).await.map_err(refusal)? != Some(1) {
        let message = "another process is still setting the store up; try again";
        return Err(StoreError::new(StoreErrorKind::Unreachable, message));
    }
    if !is_current(link).await? {
        check_remains(link).await?;
        link.query(statements().replace("//\n", ";\n").trim_end()).await.map_err(refusal)?;
    }
    Ok(false)
}

async fn is_current(link: &mut Link) -> Result<bool, StoreError> {
    match link.value("CALL tenure_format()").await {
        Ok(Some(FORMAT)) => Ok(true),
        Ok(Some(other)) => Err(other_format(other, FORMAT)),
        Ok(None) => Err(errors::damaged("the row of tenure_basis is missing")),
        // A procedure that does not exist is denied as well, to a user with rights on single ones.
        Err(error) if matches!(errors::code(&error), errors::NO_PROCEDURE | errors::NO_EXECUTE) => {
            Ok(false)
        }
        Err(error) => Err(errors::of_query(&error)),
    }
}

/// Tables may be there already: from a set-up that was cut off, from a dump without procedures, or
/// from somebody else.
async fn check_remains(link: &mut Link) -> Result<(), StoreError> {
    let names = OBJECTS[0].split("IF NOT EXISTS ").skip(1).filter_map(|it| it.split(' ').next());
    let names = names.collect::<Vec<_>>().join("', '");
    let foreign = format!(
        "SELECT table_name FROM information_schema.tables
        WHERE table_schema = DATABASE() AND table_name IN ('{names}') AND table_comment <> 'Tenure'"
    );
    if let Some(table) = link.value::<String>(&foreign).await.map_err(refusal)? {
        let message = format!(
            "the table '{table}' in this database is not Tenure's, and was left alone; use another database"
        );
        return Err(StoreError::new(StoreErrorKind::Config, message));
    }
    match link.value("SELECT format FROM tenure_basis").await {
        Ok(Some(other)) if other != FORMAT => Err(other_format(other, FORMAT)),
        Err(error) if errors::code(&error) != errors::NO_TABLE => Err(refusal(error)),
        _ => Ok(()),
    }
}

fn refusal(error: mysql_async::Error) -> StoreError {
    if !errors::DENIED.contains(&errors::code(&error)) {
        return errors::of_query(&error);
    }
    let message = "this user may neither call nor create Tenure's procedures in this database; \
        have an administrator run what `tenure store schema --mysql` prints";
    StoreError::new(StoreErrorKind::Config, message)
}
