//! The `tenure` schema, and making it on first use.

use postgres_protocol::escape::escape_identifier;
use tokio_postgres::error::SqlState;

use super::errors::{self, FOREIGN};
use super::pool::Link;
use crate::store::other_format;
use crate::{Name, StoreError, StoreErrorKind};

pub const FORMAT: i64 = 1;

const OBJECTS: &str = concat!(
    include_str!("sql/tables.sql"),
    "\n",
    include_str!("sql/history.sql"),
    "\n",
    include_str!("sql/leases.sql"),
    "\n",
    include_str!("sql/members.sql"),
    "\n",
    include_str!("sql/records.sql"),
    "\n",
    include_str!("sql/entry.sql"),
);

/// What an administrator runs in place of the first use.
pub fn script(role: Option<&Name>) -> String {
    let (off, role) = match role {
        Some(role) => ("", escape_identifier(role.as_str())),
        None => ("-- ", "ROLE".to_owned()),
    };
    format!(
        "BEGIN;\n\nCREATE SCHEMA IF NOT EXISTS tenure;\n\n{OBJECTS}\n\
         -- A role that only calls the fence needs the first of these; one that runs Tenure, both.\n\
         {off}GRANT USAGE ON SCHEMA tenure TO {role};\n\
         {off}GRANT EXECUTE ON FUNCTION tenure.call TO {role};\n\nCOMMIT;"
    )
}

/// Checks the format, and makes the schema if there is none. A current store sees no DDL.
pub async fn ensure(link: &Link) -> Result<(), StoreError> {
    const ASK: &str = "SELECT tenure.format()";
    let absent = [SqlState::INVALID_SCHEMA_NAME, SqlState::UNDEFINED_FUNCTION];
    let format = match link.value(ASK).await {
        Err(error) if error.code().is_some_and(|code| absent.contains(code)) => {
            link.value(&format!("{}; {ASK}", set_up())).await.map_err(|error| refusal(&error))?
        }
        answer => answer.map_err(|error| errors::of_query(&error))?,
    };
    match format.and_then(|format| format.parse().ok()) {
        Some(FORMAT) => Ok(()),
        Some(other) => Err(other_format(other, FORMAT)),
        None => Err(errors::foreign()),
    }
}

/// One message and one transaction, so that it works through a pooler, and first starts take turns.
fn set_up() -> String {
    format!(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        DO $set_up$ DECLARE home oid; BEGIN
            PERFORM pg_advisory_xact_lock(1952804469, -1);
            SELECT oid INTO home FROM pg_namespace WHERE nspname = 'tenure';
            IF EXISTS (SELECT FROM pg_proc WHERE pronamespace = home AND proname = 'format'
                AND pronargs = 0) THEN
                -- Locking a table makes this session read the catalogs again.
                PERFORM FROM pg_class LIMIT 1;
                RETURN;
            ELSIF EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass
                AND refobjid = home AND deptype = 'n') THEN
                RAISE SQLSTATE '{FOREIGN}';
            ELSIF home IS NULL THEN
                CREATE SCHEMA tenure;
            END IF;
            EXECUTE $objects${OBJECTS}$objects$;
        END $set_up$"
    )
}

fn refusal(error: &tokio_postgres::Error) -> StoreError {
    if error.code() != Some(&SqlState::INSUFFICIENT_PRIVILEGE) {
        return errors::of_query(error);
    }
    StoreError::new(
        StoreErrorKind::Config,
        "this role may not create the 'tenure' schema; \
         have an administrator run what `tenure store schema` prints",
    )
}
