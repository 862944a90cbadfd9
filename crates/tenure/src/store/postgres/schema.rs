//! The `tenure` schema, made on first use.

use postgres_protocol::escape::escape_identifier;
use tokio_postgres::error::SqlState;

use super::errors::{self, FOREIGN};
use super::pool::Link;
use crate::store::other_format;
use crate::{Name, StoreError, StoreErrorKind};

pub const FORMAT: i64 = 2;

const OBJECTS: &str = concat!(
    include_str!("sql/tables.sql"),
    "\n",
    include_str!("sql/history.sql"),
    "\n",
    include_str!("sql/fence.sql"),
    "\n",
    include_str!("sql/epochs.sql"),
    "\n",
    include_str!("sql/leases.sql"),
    "\n",
    include_str!("sql/batches.sql"),
    "\n",
    include_str!("sql/members.sql"),
    "\n",
    include_str!("sql/records.sql"),
    "\n",
    include_str!("sql/outbox.sql"),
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
        "BEGIN;\n\n{};\n\n\
         -- Every role needs the first of these, which is enough for the fence. One that runs Tenure\n\
         -- needs the second too, and one that uses the outbox the third.\n\
         {off}GRANT USAGE ON SCHEMA tenure TO {role};\n\
         {off}GRANT EXECUTE ON FUNCTION tenure.call TO {role};\n\
         {off}GRANT EXECUTE ON FUNCTION tenure.enqueue TO {role};\n\nCOMMIT;",
        set_up()
    )
}

/// Checks the format, and makes the schema if there is none. An existing store sees no DDL.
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

/// One message and one transaction, so that it works through a pooler, and starts take turns.
fn set_up() -> String {
    format!(include_str!("sql/set_up.sql"), foreign = FOREIGN, objects = OBJECTS)
        .trim_end()
        .to_owned()
}

fn refusal(error: &tokio_postgres::Error) -> StoreError {
    if error.code() != Some(&SqlState::INSUFFICIENT_PRIVILEGE) {
        return errors::of_query(error);
    }
    let message = "this role may not create the 'tenure' schema; \
        have an administrator run what `tenure store schema` prints";
    StoreError::new(StoreErrorKind::Config, message)
}
