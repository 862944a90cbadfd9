#!/bin/sh
# Moves rows from `outbox` to `delivered`, in a fenced transaction each second.
#
#   tenure run relay -- examples/relay.sh POSTGRES_URL
#
# Other users can read arguments, so keep the password in ~/.pgpass.
set -eu

move() {
    psql "$1" --no-psqlrc --quiet --output /dev/null --set ON_ERROR_STOP=1 \
        --set lease="$TENURE_LEASE" --set token="$TENURE_TOKEN" --set cluster="$TENURE_CLUSTER" <<'SQL'
BEGIN;
SELECT tenure.fence(:'lease', :token, :'cluster');
WITH moved AS (DELETE FROM outbox RETURNING id, body)
INSERT INTO delivered SELECT id, body, :token FROM moved;
COMMIT;
SQL
}

# `tenure run` ends when its command does, so a restart of the database must not end this loop.
# Trying again is safe: a stale token never passes the fence, and Tenure stops a former leader.
while :; do
    move "$1" || echo "relay: trying again" >&2
    sleep 1
done
