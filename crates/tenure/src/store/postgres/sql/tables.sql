-- Times are microseconds since 1970, and durations are microseconds.
-- No plan may depend on statistics. So each index starts with a different column, "IS NOT DISTINCT
-- FROM" hides a condition from the indexes, and "OFFSET 0" keeps a join a look-up by key.

CREATE FUNCTION tenure.now() RETURNS bigint LANGUAGE sql AS
$$ SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint $$;

-- A time in the future counts as old too, or a clock that was set back would keep it fresh.
CREATE FUNCTION tenure.age(at bigint) RETURNS bigint LANGUAGE sql AS
$$ SELECT abs(tenure.now() - greatest(at, 0)) $$;

-- A token or an epoch is store.base plus the next of these. Both only rise, and the base is kept
-- near the clock, so numbers keep rising in a store that has gone back to an older state.
CREATE SEQUENCE tenure.numbers;

CREATE TABLE tenure.store (
    sole boolean PRIMARY KEY DEFAULT true CHECK (sole),
    base bigint NOT NULL,
    epoch bigint NOT NULL
);
INSERT INTO tenure.store (base, epoch) VALUES (tenure.now(), 0);

CREATE TABLE tenure.clusters (
    cluster text COLLATE "C" PRIMARY KEY,
    open_epoch bigint NOT NULL,
    opened_at bigint NOT NULL,
    longest bigint NOT NULL,
    longest_at bigint NOT NULL
);

CREATE TABLE tenure.members (
    cluster text COLLATE "C",
    id text COLLATE "C",
    label text NOT NULL,
    duration bigint NOT NULL,
    renew_interval bigint NOT NULL,
    challenge_stagger bigint NOT NULL,
    grace bigint NOT NULL,
    process text,
    beat bigint NOT NULL,
    beat_at bigint NOT NULL,
    seq bigint NOT NULL,
    epoch bigint NOT NULL,
    PRIMARY KEY (cluster, id)
) WITH (fillfactor = 50);

-- A row is one grant. Its token never changes: the next grant deletes the row, which is what the
-- fence's lock prevents. The end of a grant only clears "member", which the lock allows.
CREATE TABLE tenure.leases (
    cluster text COLLATE "C",
    name text COLLATE "C",
    token bigint NOT NULL,
    member text COLLATE "C",
    label text NOT NULL,
    predecessor text,
    value text,
    asked_of text COLLATE "C",
    changed_at bigint NOT NULL,
    PRIMARY KEY (name, cluster)
) WITH (vacuum_truncate = false);
CREATE INDEX ON tenure.leases (member);
CREATE INDEX ON tenure.leases (asked_of) WHERE asked_of IS NOT NULL;

CREATE TABLE tenure.standbys (
    cluster text COLLATE "C",
    name text COLLATE "C",
    member text COLLATE "C",
    place bigint NOT NULL,
    PRIMARY KEY (name, cluster, member)
) WITH (vacuum_truncate = false);
CREATE INDEX ON tenure.standbys (member);

CREATE TABLE tenure.turns (
    cluster text COLLATE "C",
    name text COLLATE "C",
    caller text NOT NULL,
    started_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    PRIMARY KEY (name, cluster)
);
CREATE INDEX ON tenure.turns (expires_at);

CREATE TABLE tenure.records (
    cluster text COLLATE "C",
    key text COLLATE "C",
    value bytea NOT NULL,
    version bigint NOT NULL,
    PRIMARY KEY (cluster, key)
) WITH (vacuum_truncate = false);
