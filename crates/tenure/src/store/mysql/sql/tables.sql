-- Times are microseconds since 1970, and durations are microseconds. All text is kept as bytes, so
-- that no collation makes two names equal.

-- A dump is restored in the order of the tables' names, so this one comes back first, and the new
-- epoch has begun before any old lease does.
CREATE TABLE IF NOT EXISTS tenure_basis (
    sole TINYINT PRIMARY KEY,
    format INT NOT NULL,
    epoch BIGINT NOT NULL,
    -- Where this epoch began: see tenure_examine.
    server VARBINARY(300) NOT NULL,
    server_run BIGINT UNSIGNED NOT NULL,
    created_at BIGINT NOT NULL,
    marked_at BIGINT NOT NULL
) {table}//

-- Always empty. Its counter is the source of tokens, epochs and versions, and makes nobody wait.
CREATE TABLE IF NOT EXISTS tenure_numbers (number BIGINT PRIMARY KEY AUTO_INCREMENT, name VARBINARY(512)) {table}//

-- Rows to lock, in rising order. Names share the first 256, and folders of records the next 256.
CREATE TABLE IF NOT EXISTS tenure_locks (stripe SMALLINT PRIMARY KEY) {table}//

CREATE TABLE IF NOT EXISTS tenure_clusters (
    cluster VARBINARY(512) PRIMARY KEY,
    open_epoch BIGINT NOT NULL,
    opened_at BIGINT NOT NULL,
    longest BIGINT NOT NULL,
    longest_at BIGINT NOT NULL
) {table}//

CREATE TABLE IF NOT EXISTS tenure_members (
    cluster VARBINARY(512),
    id VARBINARY(32),
    label VARBINARY(512) NOT NULL,
    duration BIGINT NOT NULL,
    profile BLOB NOT NULL,
    listener VARBINARY(32) NOT NULL,
    beat BIGINT UNSIGNED NOT NULL,
    beat_at BIGINT NOT NULL,
    seq BIGINT UNSIGNED NOT NULL,
    epoch BIGINT NOT NULL,
    PRIMARY KEY (cluster, id)
) {table}//

-- One row is one grant. The end of a grant clears "holder".
CREATE TABLE IF NOT EXISTS tenure_leases (
    cluster VARBINARY(512),
    name VARBINARY(512),
    token BIGINT NOT NULL,
    holder VARBINARY(32),
    label VARBINARY(512) NOT NULL,
    predecessor VARBINARY(512),
    value BLOB,
    asked BOOLEAN NOT NULL DEFAULT FALSE,
    changed_at BIGINT NOT NULL,
    PRIMARY KEY (cluster, name),
    KEY by_holder (holder, cluster, asked)
) {table}//

CREATE TABLE IF NOT EXISTS tenure_standbys (
    cluster VARBINARY(512),
    name VARBINARY(512),
    standby VARBINARY(32),
    place BIGINT NOT NULL,
    PRIMARY KEY (cluster, name, standby),
    KEY by_standby (standby, cluster)
) {table}//

-- The next three are the fence's. A pass lasts while its grant stands, and a pin until the next grant.
CREATE TABLE IF NOT EXISTS tenure_passes (
    cluster VARBINARY(512),
    name VARBINARY(512),
    token BIGINT NOT NULL,
    epoch BIGINT NOT NULL,
    duration BIGINT NOT NULL,
    PRIMARY KEY (cluster, name)
) {table}//

CREATE TABLE IF NOT EXISTS tenure_pins (
    cluster VARBINARY(512),
    name VARBINARY(512),
    token BIGINT NOT NULL,
    PRIMARY KEY (cluster, name)
) {table}//

-- A row is locked while that session has a transaction open under that token.
CREATE TABLE IF NOT EXISTS tenure_sessions (
    session BIGINT UNSIGNED,
    token BIGINT,
    cluster VARBINARY(512) NOT NULL,
    name VARBINARY(512) NOT NULL,
    duration BIGINT NOT NULL,
    PRIMARY KEY (session, token)
) {table}//

CREATE TABLE IF NOT EXISTS tenure_turns (
    cluster VARBINARY(512),
    name VARBINARY(512),
    caller VARBINARY(32) NOT NULL,
    started_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (cluster, name),
    KEY by_expiry (cluster, expires_at)
) {table}//

CREATE TABLE IF NOT EXISTS tenure_records (
    cluster VARBINARY(512),
    path VARBINARY(1024),
    version BIGINT NOT NULL,
    size INT NOT NULL,
    value LONGBLOB NOT NULL,
    PRIMARY KEY (cluster, path)
) {table}//
