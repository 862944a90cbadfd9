-- Joining, heartbeats, and the end of a member.

-- Answers with the member's pulse between "v_before" and "v_after", and then its asked grants.
CREATE PROCEDURE IF NOT EXISTS tenure_pulse(
    v_cluster VARBINARY(512), v_who VARBINARY(32), v_seq BIGINT UNSIGNED, v_history BLOB, v_before BLOB, v_after BLOB)
{inner}
BEGIN
    SELECT IF(v_seq IS NULL, '"gone"',
        CONCAT(v_before, '{"seq":', v_seq, ',"history":', v_history, ',"asked":[]}', v_after)), '';
    SELECT l.name, l.token FROM {held} WHERE l.holder = v_who AND l.cluster = v_cluster AND l.asked = TRUE;
END//

CREATE PROCEDURE IF NOT EXISTS tenure_join(
    v_format INT, v_cluster VARBINARY(512), v_who VARBINARY(32), v_label VARBINARY(512), v_duration BIGINT,
    v_profile BLOB, v_listener VARBINARY(32), v_number BIGINT UNSIGNED) {entry}
BEGIN
    DECLARE v_seq BIGINT UNSIGNED;
    DECLARE v_epoch, v_vouched BIGINT;
    DECLARE v_open BOOLEAN;
    DECLARE v_history BLOB;
    {on error}
    CALL tenure_enter(v_format, TRUE);
    SELECT epoch INTO v_epoch FROM tenure_basis WHERE sole = 1;
    INSERT INTO tenure_members
    VALUES (v_cluster, v_who, v_label, v_duration, v_profile, v_listener, v_number, {now}, v_number, v_epoch)
    ON DUPLICATE KEY UPDATE listener = v_listener;
    SELECT seq, epoch INTO v_seq, v_vouched FROM tenure_members WHERE cluster = v_cluster AND id = v_who;
    IF v_seq < v_number THEN
        SET v_seq = v_number;
        UPDATE tenure_members SET beat = GREATEST(beat, v_number), beat_at = {now}, seq = v_number, epoch = v_epoch
        WHERE cluster = v_cluster AND id = v_who;
        IF v_vouched <> v_epoch THEN
            CALL tenure_vouch(v_cluster, v_who, v_epoch);
        END IF;
    END IF;
    CALL tenure_record_duration(v_cluster, v_duration);
    CALL tenure_history(v_cluster, v_epoch, v_open, v_history);
    COMMIT;
    CALL tenure_pulse(v_cluster, v_who, v_seq, v_history, '{"pulse":', '}');
END//

CREATE PROCEDURE IF NOT EXISTS tenure_renew(
    v_format INT, v_cluster VARBINARY(512), v_who VARBINARY(32), v_beat BIGINT UNSIGNED) {entry}
BEGIN
    DECLARE v_seq BIGINT UNSIGNED;
    DECLARE v_epoch BIGINT;
    DECLARE v_open BOOLEAN;
    DECLARE v_history BLOB;
    {on error}
    CALL tenure_enter(v_format, TRUE);
    UPDATE tenure_members SET beat = v_beat, beat_at = {now} WHERE cluster = v_cluster AND id = v_who AND beat < v_beat;
    SELECT MAX(seq) INTO v_seq FROM tenure_members WHERE cluster = v_cluster AND id = v_who;
    CALL tenure_history(v_cluster, v_epoch, v_open, v_history);
    COMMIT;
    CALL tenure_pulse(v_cluster, v_who, v_seq, v_history, '{"pulse":', '}');
END//

CREATE PROCEDURE IF NOT EXISTS tenure_survey(v_format INT, v_cluster VARBINARY(512), v_who VARBINARY(32)) {entry}
BEGIN
    DECLARE v_seq BIGINT UNSIGNED;
    DECLARE v_epoch BIGINT;
    DECLARE v_open BOOLEAN;
    DECLARE v_history BLOB;
    {on error}
    CALL tenure_enter(v_format, FALSE);
    SELECT MAX(seq) INTO v_seq FROM tenure_members WHERE cluster = v_cluster AND id = v_who;
    CALL tenure_history(v_cluster, v_epoch, v_open, v_history);
    CALL tenure_pulse(v_cluster, v_who, v_seq, v_history, '{"survey":[', ',[]]}');
    SELECT own.name, IF(m.id IS NOT NULL, CONCAT('{"behind":', {member info}, '}'), CONCAT(
        '{"free":{"rank":', (
            SELECT COUNT(*) FROM {line}
            WHERE s.cluster = v_cluster AND s.name = own.name AND s.place < own.place AND NOT {overdue}),
        ',"after":', COALESCE(l.token, 'null'), ',"age":', ABS({now} - {free since}), '}}'))
    FROM tenure_standbys own FORCE INDEX (by_standby)
    LEFT JOIN tenure_clusters k ON k.cluster = v_cluster
    LEFT JOIN tenure_leases l ON l.cluster = own.cluster AND l.name = own.name
    LEFT JOIN tenure_members m ON m.cluster = l.cluster AND m.id = l.holder
    WHERE own.standby = v_who AND own.cluster = v_cluster;
    COMMIT;
END//

-- Deletes in one go the grants of "v_who" that nobody awaits, if they are many and none is fenced.
CREATE PROCEDURE IF NOT EXISTS tenure_discard_all(v_cluster VARBINARY(512), v_who VARBINARY(32)) {inner}
BEGIN
    DECLARE v_held, v_locked BIGINT;
    SELECT COUNT(*) INTO v_held FROM {held} WHERE l.holder = v_who AND l.cluster = v_cluster;
    IF v_held > 16 THEN
        SELECT COUNT(*) INTO v_locked FROM {held}
        STRAIGHT_JOIN tenure_passes p ON p.cluster = l.cluster AND p.name = l.name
        STRAIGHT_JOIN tenure_pins pin ON pin.cluster = l.cluster AND pin.name = l.name
        WHERE l.holder = v_who AND l.cluster = v_cluster FOR UPDATE SKIP LOCKED;
    END IF;
    IF v_locked = v_held THEN
        DELETE l, p, pin FROM {held}
        STRAIGHT_JOIN tenure_passes p ON p.cluster = l.cluster AND p.name = l.name
        STRAIGHT_JOIN tenure_pins pin ON pin.cluster = l.cluster AND pin.name = l.name
        LEFT JOIN tenure_standbys s FORCE INDEX (PRIMARY) ON s.cluster = l.cluster AND s.name = l.name
        WHERE l.holder = v_who AND l.cluster = v_cluster AND s.name IS NULL;
    END IF;
END//

CREATE PROCEDURE IF NOT EXISTS tenure_end(
    v_format INT, v_cluster VARBINARY(512), v_who VARBINARY(32), v_seen BIGINT UNSIGNED) {entry}
BEGIN
    DECLARE v_beat BIGINT UNSIGNED;
    DECLARE v_name VARBINARY(512);
    DECLARE v_hints MEDIUMBLOB DEFAULT '';
    DECLARE v_finished BOOLEAN;
    -- In one order, so that two ends cannot deadlock.
    DECLARE v_stakes CURSOR FOR
        SELECT l.name FROM {held} WHERE l.holder = v_who AND l.cluster = v_cluster
        UNION ALL SELECT name FROM tenure_standbys FORCE INDEX (by_standby) WHERE standby = v_who AND cluster = v_cluster
        ORDER BY 1;
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_finished = TRUE;
    {on error}
    CALL tenure_enter(v_format, TRUE);
    SELECT beat INTO v_beat FROM tenure_members WHERE cluster = v_cluster AND id = v_who FOR UPDATE;
    IF v_beat = COALESCE(v_seen, v_beat) THEN
        DELETE FROM tenure_members WHERE cluster = v_cluster AND id = v_who;
        CALL tenure_discard_all(v_cluster, v_who);
        OPEN v_stakes;
        each_one: LOOP
            {fetch} v_stakes INTO v_name;
            IF v_finished THEN
                LEAVE each_one;
            END IF;
            CALL tenure_release(v_cluster, v_name, v_who, v_hints);
        END LOOP;
    END IF;
    COMMIT;
    SELECT IF(v_beat <> v_seen, '{"done":false}', '{"done":true}'), v_hints;
END//

-- Also clears what fenced transactions kept from going when their grants ended.
CREATE PROCEDURE IF NOT EXISTS tenure_sweep(v_format INT, v_cluster VARBINARY(512)) {entry}
BEGIN
    DECLARE v_name VARBINARY(512);
    DECLARE v_token BIGINT;
    DECLARE v_awaited, v_done, v_finished BOOLEAN;
    DECLARE v_ended CURSOR FOR
        SELECT l.name, l.token, EXISTS (SELECT 1 FROM tenure_standbys s WHERE s.cluster = l.cluster AND s.name = l.name)
        FROM {held} WHERE l.holder IS NULL AND l.cluster = v_cluster;
    DECLARE CONTINUE HANDLER FOR NOT FOUND SET v_finished = TRUE;
    {on error}
    CALL tenure_enter(v_format, TRUE);
    DO RELEASE_ALL_LOCKS();
    OPEN v_ended;
    each_one: LOOP
        {fetch} v_ended INTO v_name, v_token, v_awaited;
        IF v_finished THEN
            LEAVE each_one;
        ELSEIF v_awaited THEN
            CALL tenure_revoke(v_cluster, v_name, v_token, v_done);
        ELSE
            CALL tenure_discard(v_cluster, v_name, v_token, v_done);
        END IF;
    END LOOP;
    COMMIT;
    CALL tenure_evict();
    SELECT '{"overdue":[]}', '';
    SELECT {member info} FROM tenure_members m WHERE m.cluster = v_cluster AND {overdue} LIMIT 512;
END//

CREATE PROCEDURE IF NOT EXISTS tenure_dissolve(v_format INT, v_cluster VARBINARY(512)) {entry}
BEGIN
    DECLARE v_members BIGINT;
    {on error}
    CALL tenure_enter(v_format, TRUE);
    SELECT COUNT(*) INTO v_members FROM tenure_members WHERE cluster = v_cluster;
    DELETE FROM tenure_clusters WHERE cluster = v_cluster AND v_members = 0;
    COMMIT;
    SELECT IF(v_members = 0, '{"done":true}', '{"done":false}'), '';
END//

-- Interrupts the sleep of each listener, of 32 digits, that holds the named lock of its name.
CREATE PROCEDURE IF NOT EXISTS tenure_wake(v_listeners MEDIUMBLOB) {entry}
BEGIN
    DECLARE v_at INT DEFAULT 1;
    DECLARE v_session BIGINT UNSIGNED;
    -- The session has just ended, or is another user's.
    DECLARE CONTINUE HANDLER FOR 1094, 1095 BEGIN END;
    WHILE v_at < LENGTH(v_listeners) DO
        SET v_session = IS_USED_LOCK(CONCAT('tenure:', CONVERT(SUBSTRING(v_listeners, v_at, 32) USING ascii))),
            v_at = v_at + 32;
        IF v_session IS NOT NULL THEN
            KILL QUERY v_session;
        END IF;
    END WHILE;
END//
