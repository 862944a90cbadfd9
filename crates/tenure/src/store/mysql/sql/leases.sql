-- Grants, releases and the line of standbys. Nothing here ever waits for a fenced transaction.
-- Each call first answers with one row: JSON, and the hints to pass on. It does so after its
-- commit, so that a client that has stopped reading holds no lock.

-- Takes "v_who" out of the line and out of the grant, and adds a hint for whoever is next.
CREATE PROCEDURE IF NOT EXISTS tenure_release(
    v_cluster VARBINARY(512), v_name VARBINARY(512), v_who VARBINARY(32), INOUT v_hints MEDIUMBLOB) {inner}
body: BEGIN
    DECLARE v_token BIGINT;
    DECLARE v_holder VARBINARY(32);
    DECLARE v_next VARBINARY(64);
    DECLARE v_done BOOLEAN;
    DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END;
    SELECT token, holder INTO v_token, v_holder FROM tenure_leases WHERE cluster = v_cluster AND name = v_name;
    IF NOT v_holder <=> v_who THEN
        DELETE FROM tenure_standbys WHERE cluster = v_cluster AND name = v_name AND standby = v_who;
        IF v_holder IS NOT NULL THEN
            LEAVE body;
        END IF;
    END IF;
    SELECT CONCAT(m.id, m.listener) INTO v_next FROM {line} WHERE s.cluster = v_cluster AND s.name = v_name
    ORDER BY {overdue}, s.place LIMIT 1;
    IF v_next IS NULL THEN
        CALL tenure_discard(v_cluster, v_name, v_token, v_done);
        IF v_done THEN
            LEAVE body;
        END IF;
    ELSE
        CALL tenure_revoke(v_cluster, v_name, IF(v_holder = v_who, v_token, NULL), v_done);
        IF LENGTH(v_hints) < 65536 THEN
            SET v_hints = CONCAT(v_hints, v_next, LPAD(LENGTH(v_name), 3, '0'), v_name);
        END IF;
    END IF;
    IF v_holder = v_who THEN
        UPDATE tenure_leases SET holder = NULL, asked = FALSE, changed_at = {now}
        WHERE cluster = v_cluster AND name = v_name;
    END IF;
END//

CREATE PROCEDURE IF NOT EXISTS tenure_grant(
    v_cluster VARBINARY(512), v_name VARBINARY(512), v_who VARBINARY(32), v_predecessor VARBINARY(512),
    v_floor BIGINT, OUT v_token BIGINT) {inner}
BEGIN
    DECLARE v_label VARBINARY(512);
    DECLARE v_epoch, v_duration BIGINT;
    SELECT label, epoch, duration INTO v_label, v_epoch, v_duration FROM tenure_members
    WHERE cluster = v_cluster AND id = v_who;
    CALL tenure_mint(v_floor, v_token);
    INSERT INTO tenure_leases (cluster, name, token, holder, label, predecessor, changed_at)
    VALUES (v_cluster, v_name, v_token, v_who, v_label, v_predecessor, {now});
    INSERT INTO tenure_passes VALUES (v_cluster, v_name, v_token, v_epoch, v_duration);
    INSERT INTO tenure_pins VALUES (v_cluster, v_name, v_token);
END//

-- "v_open" is the epoch in which grants are allowed, or NULL.
CREATE PROCEDURE IF NOT EXISTS tenure_claim(
    v_cluster VARBINARY(512), v_name VARBINARY(512), v_who VARBINARY(32), v_wait BOOLEAN, v_jump BOOLEAN,
    v_floor BIGINT, v_open BIGINT, OUT v_outcome BLOB, INOUT v_held_back BOOLEAN) {inner}
body: BEGIN
    DECLARE v_token, v_left_over, v_since, v_own, v_last, v_rank BIGINT;
    DECLARE v_holder VARBINARY(32);
    DECLARE v_label VARBINARY(512);
    DECLARE v_info BLOB;
    DECLARE v_overdue, v_deleted, v_free BOOLEAN;
    SELECT l.token, l.holder, l.label, {member info}, {overdue}, {free since}, own.place,
        COALESCE(l.token, p.token, pin.token),
        m.id IS NULL AND p.epoch = v_open AND (l.token IS NULL OR l.holder IS NOT NULL)
    INTO v_token, v_holder, v_label, v_info, v_overdue, v_since, v_own, v_left_over, v_deleted
    FROM tenure_basis b
    LEFT JOIN tenure_clusters k ON k.cluster = v_cluster
    LEFT JOIN tenure_leases l ON l.cluster = v_cluster AND l.name = v_name
    LEFT JOIN tenure_members m ON m.cluster = v_cluster AND m.id = l.holder
    LEFT JOIN tenure_standbys own ON own.cluster = v_cluster AND own.name = v_name AND own.standby = v_who
    LEFT JOIN tenure_passes p ON p.cluster = v_cluster AND p.name = v_name
    LEFT JOIN tenure_pins pin ON pin.cluster = v_cluster AND pin.name = v_name
    WHERE b.sole = 1;
    IF v_holder = v_who THEN
        SET v_outcome = CONCAT('{"granted":', v_token, '}');
        LEAVE body;
    ELSEIF v_deleted THEN
        -- A grant whose row or holder was deleted by hand is one that the store forgot.
        ROLLBACK AND CHAIN;
        CALL tenure_new_epoch(v_open, v_free);
        COMMIT;
        SIGNAL SQLSTATE '40001' SET MESSAGE_TEXT = 'a grant was deleted by hand';
    ELSEIF NOT v_wait AND NOT v_overdue THEN
        DELETE FROM tenure_standbys WHERE cluster = v_cluster AND name = v_name AND standby = v_who;
        SET v_outcome = CONCAT('{"busy":', v_info, '}');
        LEAVE body;
    END IF;
    SELECT MAX(s.place), COALESCE(SUM((v_own IS NULL OR s.place < v_own) AND NOT {overdue}), 0) INTO v_last, v_rank
    FROM {line} WHERE s.cluster = v_cluster AND s.name = v_name;
    SET v_free = v_info IS NULL AND v_open IS NOT NULL AND (v_rank = 0 OR v_jump);
    IF v_free AND v_left_over IS NOT NULL THEN
        CALL tenure_discard(v_cluster, v_name, v_left_over, v_free);
        SET v_held_back = v_held_back OR NOT v_free;
    END IF;
    IF v_free THEN
        IF v_own IS NOT NULL THEN
            DELETE FROM tenure_standbys WHERE cluster = v_cluster AND name = v_name AND standby = v_who;
        END IF;
        CALL tenure_grant(v_cluster, v_name, v_who, v_label, v_floor, v_token);
        SET v_outcome = CONCAT('{"granted":', v_token, '}');
        LEAVE body;
    ELSEIF v_own IS NULL THEN
        INSERT INTO tenure_standbys VALUES (v_cluster, v_name, v_who, COALESCE(v_last, 0) + 1);
    END IF;
    SET v_outcome = CONCAT('{"waiting":', IF(v_info IS NOT NULL, CONCAT('{"behind":', v_info, '}'), CONCAT(
        '{"free":{"rank":', v_rank, ',"after":', COALESCE(v_token, 'null'), ',"age":', ABS({now} - v_since), '}}')), '}');
END//

-- Lets the tokens of "v_who" pass the fence in "v_epoch".
CREATE PROCEDURE IF NOT EXISTS tenure_vouch(v_cluster VARBINARY(512), v_who VARBINARY(32), v_epoch BIGINT) {inner}
UPDATE {held} STRAIGHT_JOIN tenure_passes p ON p.cluster = l.cluster AND p.name = l.name SET p.epoch = v_epoch
WHERE l.holder = v_who AND l.cluster = v_cluster//

-- An audit adds the member's seq and its stakes, from one snapshot after the commit.
CREATE PROCEDURE IF NOT EXISTS tenure_write(
    v_format INT, v_cluster VARBINARY(512), v_who VARBINARY(32), v_after BIGINT UNSIGNED, v_seq BIGINT UNSIGNED,
    v_floor BIGINT, v_to_open BIGINT, v_affirm BIGINT, v_audit BOOLEAN, v_stripes BLOB, v_items LONGBLOB) {entry}
body: BEGIN
    {item}
    DECLARE v_stored BIGINT UNSIGNED;
    DECLARE v_vouched, v_duration, v_epoch BIGINT;
    DECLARE v_open, v_held_back, v_done BOOLEAN DEFAULT FALSE;
    DECLARE v_history, v_outcome BLOB;
    DECLARE v_outcomes, v_hints MEDIUMBLOB DEFAULT '';
    DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END;
    {on error}
    CALL tenure_enter(v_format, TRUE);
    -- Names first, so that the member's heartbeat does not wait while this waits for other members.
    CALL tenure_lock(v_stripes);
    SELECT seq, epoch, duration INTO v_stored, v_vouched, v_duration FROM tenure_members
    WHERE cluster = v_cluster AND id = v_who FOR UPDATE;
    CALL tenure_history(v_cluster, v_epoch, v_open, v_history);
    IF v_stored IS NULL OR v_stored NOT BETWEEN v_after AND v_seq THEN
        COMMIT;
        SELECT IF(v_stored IS NULL, '"gone"', CONCAT('{"out_of_step":', v_history, '}')), '';
        LEAVE body;
    ELSEIF v_to_open = v_epoch AND NOT v_open THEN
        INSERT INTO tenure_clusters VALUES (v_cluster, v_epoch, {now}, v_duration, {now})
        ON DUPLICATE KEY UPDATE open_epoch = v_epoch, opened_at = {now};
        CALL tenure_history(v_cluster, v_epoch, v_open, v_history);
    END IF;
    WHILE v_at <= LENGTH(v_items) DO
        {next item}
        IF v_kind = 'r' THEN
            CALL tenure_release(v_cluster, v_first, v_who, v_hints);
        ELSEIF v_kind = 'c' THEN
            CALL tenure_claim(v_cluster, v_first, v_who, v_number % 2, v_number DIV 2, v_floor,
                IF(v_open, v_epoch, NULL), v_outcome, v_held_back);
            SET v_outcomes = CONCAT(v_outcomes, ',', v_outcome);
        ELSEIF v_kind = 'p' THEN
            UPDATE tenure_leases FORCE INDEX (PRIMARY) SET value = v_second
            WHERE cluster = v_cluster AND name = v_first AND token = v_number AND holder = v_who;
        -- These two announce a run, in the next "v_number" bytes.
        ELSEIF v_kind = 'R' THEN
            CALL tenure_release_run(v_cluster, v_who, SUBSTRING(v_items, v_at, v_number), v_second, v_done);
            SET v_at = v_at + v_done * v_number;
        ELSEIF v_kind = 'C' AND v_open THEN
            CALL tenure_claim_run(v_cluster, v_who, SUBSTRING(v_items, v_at, v_number), v_second, v_floor,
                v_outcome, v_done);
            SET v_at = v_at + v_done * v_number, v_outcomes = CONCAT_WS(',', v_outcomes, v_outcome);
        END IF;
    END WHILE;
    IF v_affirm = v_epoch AND v_vouched <> v_epoch THEN
        SET v_vouched = v_epoch;
        CALL tenure_vouch(v_cluster, v_who, v_epoch);
    END IF;
    UPDATE tenure_members SET seq = v_seq, epoch = v_vouched WHERE cluster = v_cluster AND id = v_who;
    COMMIT;
    IF v_held_back THEN
        BEGIN
            -- The batch has applied, whatever comes of this.
            DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN END;
            CALL tenure_evict();
        END;
    END IF;
    SELECT CONCAT('{"written":{"history":', v_history, ',"outcomes":[', SUBSTRING(v_outcomes, 2), '],"stakes":[]}}'),
        v_hints;
    IF v_audit THEN
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        START TRANSACTION READ ONLY;
        SELECT seq FROM tenure_members WHERE cluster = v_cluster AND id = v_who;
        SELECT l.name, l.token FROM {held} WHERE l.holder = v_who AND l.cluster = v_cluster;
        SELECT name, NULL FROM tenure_standbys FORCE INDEX (by_standby) WHERE standby = v_who AND cluster = v_cluster;
        COMMIT;
    END IF;
END//

-- The first "v_most" held leases from "v_from" up to "v_until", and the lines of as many awaited ones.
CREATE PROCEDURE IF NOT EXISTS tenure_list(
    v_format INT, v_cluster VARBINARY(512), v_from VARBINARY(513), v_until VARBINARY(513), v_most INT) {entry}
BEGIN
    {on error}
    CALL tenure_enter(v_format, FALSE);
    SELECT '{"leases":[]}', '';
    SELECT l.name, l.predecessor, {member info}, l.token, l.value, l.asked,
        m.epoch = (SELECT epoch FROM tenure_basis WHERE sole = 1)
    FROM tenure_leases l FORCE INDEX (PRIMARY)
    STRAIGHT_JOIN tenure_members m ON m.cluster = l.cluster AND m.id = l.holder
    WHERE l.cluster = v_cluster AND l.name >= v_from AND l.name < v_until ORDER BY l.name LIMIT v_most;
    SELECT s.name, l.label, {member info}, s.place
    FROM (
        SELECT s.name FROM {line} WHERE s.cluster = v_cluster AND s.name >= v_from AND s.name < v_until
        GROUP BY s.name ORDER BY s.name LIMIT v_most) awaited
    STRAIGHT_JOIN tenure_standbys s ON s.cluster = v_cluster AND s.name = awaited.name
    STRAIGHT_JOIN tenure_members m ON m.cluster = s.cluster AND m.id = s.standby
    LEFT JOIN tenure_leases l ON l.cluster = s.cluster AND l.name = s.name;
    COMMIT;
END//

CREATE PROCEDURE IF NOT EXISTS tenure_ask(
    v_format INT, v_cluster VARBINARY(512), v_name VARBINARY(512), v_token BIGINT, v_successor VARBINARY(32),
    v_stripe BLOB) {entry}
BEGIN
    DECLARE v_holder VARBINARY(32);
    DECLARE v_head BIGINT;
    {on error}
    CALL tenure_enter(v_format, TRUE);
    CALL tenure_lock(v_stripe);
    SELECT MAX(holder) INTO v_holder FROM tenure_leases FORCE INDEX (PRIMARY)
    WHERE cluster = v_cluster AND name = v_name AND token = v_token FOR UPDATE;
    IF v_holder IS NOT NULL THEN
        UPDATE tenure_leases SET asked = TRUE WHERE cluster = v_cluster AND name = v_name;
        SELECT MIN(place) INTO v_head FROM tenure_standbys WHERE cluster = v_cluster AND name = v_name;
        UPDATE tenure_standbys SET place = v_head - 1 WHERE cluster = v_cluster AND name = v_name AND standby = v_successor;
    END IF;
    COMMIT;
    SELECT IF(v_holder IS NULL, '{"done":false}', '{"done":true}'), MAX(CONCAT(id, listener, '000'))
    FROM tenure_members WHERE cluster = v_cluster AND id = v_holder;
END//

-- A caller may come a tenth of the period early. Its turn then counts from when it was due.
CREATE PROCEDURE IF NOT EXISTS tenure_turn(
    v_format INT, v_cluster VARBINARY(512), v_name VARBINARY(512), v_period BIGINT, v_who VARBINARY(32),
    v_stripe BLOB) {entry}
BEGIN
    DECLARE v_caller VARBINARY(32);
    DECLARE v_now, v_start BIGINT;
    DECLARE v_expired VARBINARY(512);
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_expired = NULL;
    {on error}
    CALL tenure_enter(v_format, TRUE);
    CALL tenure_lock(v_stripe);
    SELECT caller, started_at INTO v_caller, v_start FROM tenure_turns WHERE cluster = v_cluster AND name = v_name;
    SET v_now = {now};
    IF v_caller = v_who THEN
        -- A repeat is confirmed by a write, like any other.
        UPDATE tenure_turns SET expires_at = expires_at + 1 WHERE cluster = v_cluster AND name = v_name;
    ELSEIF v_start > v_now + v_period THEN
        -- The clock was set back: wait one period, not until it has caught up.
        UPDATE tenure_turns SET started_at = v_now, expires_at = v_now + 2 * v_period
        WHERE cluster = v_cluster AND name = v_name;
    ELSEIF v_start IS NULL OR v_now >= v_start + v_period - v_period DIV 10 THEN
        SET v_caller = v_who, v_start = GREATEST(v_now, COALESCE(v_start + v_period, v_now));
        INSERT INTO tenure_turns VALUES (v_cluster, v_name, v_who, v_start, v_start + 2 * v_period)
        ON DUPLICATE KEY UPDATE caller = v_who, started_at = v_start, expires_at = v_start + 2 * v_period;
        REPEAT
            SELECT name INTO v_expired FROM tenure_turns FORCE INDEX (by_expiry)
            WHERE cluster = v_cluster AND expires_at <= v_now LIMIT 1 FOR UPDATE SKIP LOCKED;
            DELETE FROM tenure_turns WHERE cluster = v_cluster AND name = v_expired;
        UNTIL v_expired IS NULL END REPEAT;
    END IF;
    COMMIT;
    SELECT IF(v_caller = v_who, '{"done":true}', '{"done":false}'), '';
END//
