-- A fenced transaction shares the lock on its grant's pin, and the next grant must delete that pin.
-- The end of a grant deletes only its pass, so that new transactions fail and cannot starve the
-- takeover. Under SERIALIZABLE every read locks, so the fence reads no row that a heartbeat, a
-- release or another lease has to change.

-- Locks the pin of a standing grant and gives its holder's duration, or else gives NULL. A locking
-- read sees the newest row whatever the snapshot, so an old snapshot cannot pass either.
CREATE PROCEDURE IF NOT EXISTS tenure_hold(
    v_cluster VARBINARY(512), v_name VARBINARY(512), v_token BIGINT, OUT v_duration BIGINT) {inner}
BEGIN
    DECLARE v_pinned BIGINT;
    SELECT MAX(p.duration) INTO v_duration FROM tenure_basis b JOIN tenure_passes p ON p.epoch = b.epoch
    WHERE b.sole = 1 AND p.cluster = v_cluster AND p.name = v_name AND p.token = v_token;
    IF v_duration IS NOT NULL AND IS_FREE_LOCK({ended}) THEN
        SELECT MAX(token) INTO v_pinned FROM tenure_pins WHERE cluster = v_cluster AND name = v_name
        LOCK IN SHARE MODE;
    END IF;
    SET v_duration = IF(v_pinned = v_token, v_duration, NULL);
END//

-- Fails unless "v_token" is the standing grant of the lease, and then holds off the next grant until
-- the transaction ends.
CREATE PROCEDURE IF NOT EXISTS tenure_fence(
    v_lease TEXT CHARACTER SET utf8mb4, v_token BIGINT, v_namespace TEXT CHARACTER SET utf8mb4) {entry}
BEGIN
    DECLARE v_name VARBINARY(512) DEFAULT v_lease;
    DECLARE v_cluster VARBINARY(512) DEFAULT v_namespace;
    DECLARE v_session BIGINT UNSIGNED DEFAULT CONNECTION_ID();
    DECLARE v_in_transaction BOOLEAN DEFAULT TRUE;
    DECLARE v_unbroken BOOLEAN;
    DECLARE v_format INT;
    DECLARE v_duration BIGINT;
    DECLARE v_text VARCHAR(128) CHARACTER SET utf8mb4;
    BEGIN
        -- Outside a transaction a savepoint does not last.
        DECLARE EXIT HANDLER FOR 1305 SET v_in_transaction = FALSE;
        SAVEPOINT tenure_fence;
        RELEASE SAVEPOINT tenure_fence;
    END;
    BEGIN
        -- XA PREPARE gives up shared locks. Outside XA this fails with 1399, and inside with 1397.
        DECLARE EXIT HANDLER FOR 1399 BEGIN END;
        DECLARE EXIT HANDLER FOR 1397
            SIGNAL SQLSTATE '0A000' SET MESSAGE_TEXT = 'tenure: the fence does not hold in an XA transaction';
        XA END 'tenure_fence';
    END;
    CALL tenure_examine(TRUE, v_format, v_unbroken);
    IF v_unbroken AND NOT {read only} THEN
        CALL tenure_hold(v_cluster, v_name, v_token, v_duration);
    END IF;
    IF v_duration IS NULL THEN
        -- An error alone would leave the transaction free to commit, and its gap locks in place.
        IF v_in_transaction THEN
            ROLLBACK AND NO CHAIN NO RELEASE;
            START TRANSACTION READ ONLY;
        END IF;
        SET v_text = CONCAT_WS('', 'tenure: token ', v_token, ' of lease "', LEFT(v_lease, 60), '" is stale');
        SIGNAL SQLSTATE 'TN001' SET MESSAGE_TEXT = v_text;
    ELSEIF v_in_transaction THEN
        INSERT INTO tenure_sessions VALUES (v_session, v_token, v_cluster, v_name, v_duration)
        ON DUPLICATE KEY UPDATE duration = v_duration;
    END IF;
END//

-- Makes new transactions under "v_token" fail. If a SERIALIZABLE one has the pass locked, a named
-- lock says so in its place, and "v_done" is false.
CREATE PROCEDURE IF NOT EXISTS tenure_revoke(
    v_cluster VARBINARY(512), v_name VARBINARY(512), v_token BIGINT, OUT v_done BOOLEAN) {inner}
BEGIN
    SELECT COUNT(*) INTO v_done FROM tenure_passes WHERE cluster = v_cluster AND name = v_name AND token = v_token
    FOR UPDATE SKIP LOCKED;
    IF v_done THEN
        DELETE FROM tenure_passes WHERE cluster = v_cluster AND name = v_name;
    ELSE
        SELECT COUNT(*) = 0 INTO v_done FROM tenure_passes
        WHERE cluster = v_cluster AND name = v_name AND token = v_token;
        IF NOT v_done THEN
            DO GET_LOCK({ended}, 0);
        END IF;
    END IF;
END//

-- Deletes all that is left of the grant "v_token", unless a fenced transaction holds it.
CREATE PROCEDURE IF NOT EXISTS tenure_discard(
    v_cluster VARBINARY(512), v_name VARBINARY(512), v_token BIGINT, OUT v_done BOOLEAN) {inner}
body: BEGIN
    CALL tenure_revoke(v_cluster, v_name, v_token, v_done);
    IF NOT v_done THEN
        LEAVE body;
    END IF;
    SELECT COUNT(*) INTO v_done FROM tenure_pins WHERE cluster = v_cluster AND name = v_name AND token = v_token
    FOR UPDATE SKIP LOCKED;
    IF v_done THEN
        DELETE FROM tenure_pins WHERE cluster = v_cluster AND name = v_name;
    ELSE
        SELECT COUNT(*) = 0 INTO v_done FROM tenure_pins
        WHERE cluster = v_cluster AND name = v_name AND token = v_token;
    END IF;
    IF v_done THEN
        DELETE FROM tenure_leases WHERE cluster = v_cluster AND name = v_name AND token = v_token;
    END IF;
END//

-- Disconnects each client whose transaction holds off a takeover and has been idle for the holder's
-- duration: the server itself would wait for hours. Rows of ended transactions are cleared.
CREATE PROCEDURE IF NOT EXISTS tenure_evict() {entry}
BEGIN
    DECLARE v_session BIGINT UNSIGNED;
    DECLARE v_token, v_duration BIGINT;
    DECLARE v_ended, v_found, v_finished BOOLEAN;
    DECLARE v_sessions CURSOR FOR
        SELECT s.session, s.token, s.duration, l.token = s.token AND l.holder IS NULL
        FROM tenure_sessions s LEFT JOIN tenure_leases l ON l.cluster = s.cluster AND l.name = s.name;
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_finished = TRUE;
    -- The session has just ended, or is another user's.
    DECLARE CONTINUE HANDLER FOR 1094, 1095 BEGIN END;
    {on error}
    -- The rows that matter are not committed.
    SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED;
    START TRANSACTION;
    -- One at a time, or each would take the other's locks for a client's.
    CALL tenure_lock('512');
    OPEN v_sessions;
    each_one: LOOP
        {fetch} v_sessions INTO v_session, v_token, v_duration, v_ended;
        IF v_finished THEN
            LEAVE each_one;
        END IF;
        SELECT COUNT(*) INTO v_found FROM tenure_sessions WHERE session = v_session AND token = v_token
        FOR UPDATE SKIP LOCKED;
        IF v_found THEN
            DELETE FROM tenure_sessions WHERE session = v_session AND token = v_token;
        ELSEIF v_ended THEN
            SELECT COUNT(*) INTO v_found FROM information_schema.processlist
            WHERE id = v_session AND command = 'Sleep' AND time * 1000000 >= v_duration;
            IF v_found THEN
                KILL CONNECTION v_session;
            END IF;
        END IF;
    END LOOP;
    COMMIT;
END//
