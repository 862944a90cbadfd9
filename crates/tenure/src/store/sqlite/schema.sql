-- Format 1. Times are microseconds since 1970, and durations are microseconds.

CREATE TABLE tenure_store (
    format INTEGER NOT NULL,
    -- The file's inode and time of birth. Others mean that the file was put back from a copy.
    inode INTEGER NOT NULL,
    born_at INTEGER,
    last_number INTEGER NOT NULL,
    epoch INTEGER NOT NULL
);

CREATE TABLE tenure_clusters (
    cluster TEXT PRIMARY KEY,
    open_epoch INTEGER NOT NULL,
    opened_at INTEGER NOT NULL,
    longest INTEGER NOT NULL,
    longest_at INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE tenure_members (
    cluster TEXT,
    id TEXT,
    label TEXT NOT NULL,
    duration INTEGER NOT NULL,
    renew_interval INTEGER NOT NULL,
    challenge_stagger INTEGER NOT NULL,
    grace INTEGER NOT NULL,
    process TEXT,
    beat INTEGER NOT NULL,
    beat_at INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    epoch INTEGER NOT NULL,
    PRIMARY KEY (cluster, id)
) WITHOUT ROWID;

CREATE TABLE tenure_leases (
    cluster TEXT,
    name TEXT,
    token INTEGER NOT NULL,
    member TEXT,
    label TEXT NOT NULL,
    predecessor TEXT,
    value TEXT,
    asked INTEGER NOT NULL,
    changed_at INTEGER NOT NULL,
    PRIMARY KEY (cluster, name)
) WITHOUT ROWID;
CREATE INDEX tenure_leases_by_member ON tenure_leases (cluster, member, asked);

CREATE TABLE tenure_standbys (
    cluster TEXT,
    name TEXT,
    member TEXT,
    place INTEGER NOT NULL,
    PRIMARY KEY (cluster, name, member)
) WITHOUT ROWID;
CREATE INDEX tenure_standbys_by_member ON tenure_standbys (cluster, member);

CREATE TABLE tenure_turns (
    cluster TEXT,
    name TEXT,
    caller TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (cluster, name)
) WITHOUT ROWID;
CREATE INDEX tenure_turns_by_expiry ON tenure_turns (cluster, expires_at);

CREATE TABLE tenure_records (
    cluster TEXT NOT NULL,
    key TEXT NOT NULL,
    version INTEGER NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (cluster, key)
);

-- The fence. An INSERT takes the file's one write lock, which holds off every takeover.
CREATE VIEW tenure_fence (name, token, cluster) AS SELECT NULL, NULL, NULL WHERE 0;
CREATE TRIGGER tenure_fence_check INSTEAD OF INSERT ON tenure_fence
WHEN NOT EXISTS (
    SELECT 1 FROM tenure_leases l
    JOIN tenure_members m ON m.cluster = l.cluster AND m.id = l.member
    JOIN tenure_store s ON s.epoch = m.epoch
    WHERE l.cluster = coalesce(new.cluster, 'default') AND l.name = new.name AND l.token = new.token
) BEGIN
    SELECT RAISE(ROLLBACK, 'tenure: the token is stale');
END;

-- A grant that is deleted by hand is one that the store forgot. Tenure's own connections run no triggers.
CREATE TRIGGER tenure_lease_deleted AFTER DELETE ON tenure_leases BEGIN
    UPDATE tenure_store SET epoch = last_number + 1, last_number = last_number + 1;
END;
CREATE TRIGGER tenure_member_deleted AFTER DELETE ON tenure_members BEGIN
    UPDATE tenure_store SET epoch = last_number + 1, last_number = last_number + 1;
END;
