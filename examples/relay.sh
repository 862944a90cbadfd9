#!/bin/sh
# Moves rows from `outbox` to `delivered`, in a fenced transaction each second.
#
#   tenure run relay -- examples/relay.sh POSTGRES_URL
set -eu

while :; do
    psql "$1" --no-psqlrc --quiet --output /dev/null --set ON_ERROR_STOP=1 \
        --set lease="$TENURE_LEASE" --set token="$TENURE_TOKEN" --set cluster="$TENURE_CLUSTER" <<'SQL'
BEGIN;
SELECT tenure.fence(:'lease', :token, :'cluster');
WITH moved AS (DELETE FROM outbox RETURNING id, body)
INSERT INTO delivered SELECT id, body, :token FROM moved;
COMMIT;
SQL
    sleep 1
done
