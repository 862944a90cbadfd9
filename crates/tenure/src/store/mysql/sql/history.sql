-- Tables are read only by SELECT: a subquery in SET or IF would lock what it reads. There are no
-- functions and no triggers, since creating one takes SUPER on a server with a binary log.

-- The next token, epoch or version: above "v_floor", and at most a tenth of a second behind the
-- clock, so that numbers keep rising in a store that has gone back to an older state.
CREATE PROCEDURE IF NOT EXISTS tenure_mint(v_floor BIGINT, OUT v_number BIGINT) {inner}
BEGIN
    INSERT INTO tenure_numbers () VALUES ();
    SET v_number = LAST_INSERT_ID();
    IF v_number <= GREATEST(v_floor, {now} - 100000) THEN
        DELETE FROM tenure_numbers WHERE number = v_number;
        SET v_number = GREATEST(v_floor, {now});
        INSERT IGNORE INTO tenure_numbers (number) VALUES (v_number);
        DELETE FROM tenure_numbers WHERE number = v_number;
        INSERT INTO tenure_numbers () VALUES ();
        SET v_number = LAST_INSERT_ID();
    END IF;
    DELETE FROM tenure_numbers WHERE number = v_number;
END//

CREATE PROCEDURE IF NOT EXISTS tenure_birth(OUT v_created BIGINT) {inner}
SELECT UNIX_TIMESTAMP(create_time) INTO v_created FROM information_schema.tables
WHERE table_schema = DATABASE() AND table_name = 'tenure_basis'//

-- Whether commits may have been lost. No single sign suffices:
--   a promotion brings another server;
--   a crash and a restored copy of the files come with a new start of the server;
--   a restored dump creates the table again. Its time can be an hour off in a zone with summer time.
-- UUID_SHORT() is the second of the start, times 2^24, plus a count of its calls. The count carries
-- into the second, but never so fast as to catch up with the time of the mark.
CREATE PROCEDURE IF NOT EXISTS tenure_examine(v_thorough BOOLEAN, OUT v_format INT, OUT v_unbroken BOOLEAN) {inner}
BEGIN
    DECLARE v_run BIGINT UNSIGNED DEFAULT UUID_SHORT();
    DECLARE v_created BIGINT;
    IF v_thorough THEN
        CALL tenure_birth(v_created);
    END IF;
    SELECT format, server = {server} AND (NOT v_thorough OR ABS(created_at - v_created) IN (0, 3600))
        AND v_run >= server_run
        AND (v_run >> 24 = server_run >> 24 OR (v_run >> 24) % 4294967296 < marked_at DIV 1000000)
    INTO v_format, v_unbroken FROM tenure_basis WHERE sole = 1;
END//

CREATE PROCEDURE IF NOT EXISTS tenure_new_epoch(v_known BIGINT, OUT v_done BOOLEAN) {inner}
BEGIN
    DECLARE v_server VARBINARY(300) DEFAULT {server};
    DECLARE v_run BIGINT UNSIGNED DEFAULT UUID_SHORT();
    DECLARE v_created, v_epoch BIGINT;
    SELECT epoch INTO v_epoch FROM tenure_basis WHERE sole = 1 FOR UPDATE;
    SET v_done = v_known IS NULL OR v_epoch <= v_known;
    IF v_done THEN
        CALL tenure_mint(GREATEST(COALESCE(v_known, v_epoch), {now}), v_epoch);
        CALL tenure_birth(v_created);
        UPDATE tenure_basis
        SET epoch = v_epoch, server = v_server, server_run = v_run, created_at = v_created, marked_at = {now}
        WHERE sole = 1;
    END IF;
END//

-- Begins the transaction of a call. One that only reads sees a single snapshot.
CREATE PROCEDURE IF NOT EXISTS tenure_enter(v_format INT, v_writes BOOLEAN) {inner}
BEGIN
    DECLARE v_stored INT;
    DECLARE v_unbroken BOOLEAN;
    DECLARE v_text VARCHAR(20);
    -- Reads would go on succeeding, and so would writes with an administrator's rights.
    IF {read only} THEN
        SIGNAL SQLSTATE '25006' SET MESSAGE_TEXT = 'the server is read-only';
    END IF;
    -- The catalogue costs as much as a whole call, so a busy session reads it every 20 ms.
    IF ABS({now} - @tenure_examined) < 20000 THEN
        CALL tenure_examine(FALSE, v_stored, v_unbroken);
    ELSE
        CALL tenure_examine(TRUE, v_stored, v_unbroken);
        SET @tenure_examined = {now};
    END IF;
    IF v_stored IS NULL THEN
        SIGNAL SQLSTATE 'TN003' SET MESSAGE_TEXT = 'the row of tenure_basis is missing';
    ELSEIF v_stored <> v_format THEN
        SET v_text = v_stored;
        SIGNAL SQLSTATE 'TN002' SET MESSAGE_TEXT = v_text;
    ELSEIF v_unbroken IS NOT TRUE THEN
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        START TRANSACTION;
        SELECT format INTO v_stored FROM tenure_basis WHERE sole = 1 FOR UPDATE;
        CALL tenure_examine(TRUE, v_stored, v_unbroken);
        IF v_unbroken IS NOT TRUE THEN
            CALL tenure_new_epoch(NULL, v_unbroken);
        END IF;
        COMMIT;
    END IF;
    IF v_writes THEN
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        START TRANSACTION;
    ELSE
        SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;
        START TRANSACTION READ ONLY;
    END IF;
END//

-- "v_stripes" has three digits for each row.
CREATE PROCEDURE IF NOT EXISTS tenure_lock(v_stripes BLOB) {inner}
BEGIN
    DECLARE v_at INT DEFAULT 1;
    DECLARE v_stripe, v_found INT;
    WHILE v_at < LENGTH(v_stripes) DO
        SET v_stripe = SUBSTRING(v_stripes, v_at, 3), v_at = v_at + 3;
        SELECT COUNT(*) INTO v_found FROM tenure_locks WHERE stripe = v_stripe FOR UPDATE;
        IF v_found = 0 THEN
            SIGNAL SQLSTATE 'TN003' SET MESSAGE_TEXT = 'a row of tenure_locks is missing';
        END IF;
    END WHILE;
END//

CREATE PROCEDURE IF NOT EXISTS tenure_history(
    v_cluster VARBINARY(512), OUT v_epoch BIGINT, OUT v_open BOOLEAN, OUT v_json BLOB) {inner}
BEGIN
    DECLARE v_longest BIGINT;
    SELECT b.epoch, b.epoch = COALESCE(k.open_epoch, 0), COALESCE(k.longest, 0) INTO v_epoch, v_open, v_longest
    FROM tenure_basis b LEFT JOIN tenure_clusters k ON k.cluster = v_cluster WHERE b.sole = 1;
    SET v_json = CONCAT('{"epoch":', v_epoch, ',"open":', IF(v_open, 'true', 'false'), ',"longest":', v_longest, '}');
END//

-- Keeps the longest lease duration of the last day.
CREATE PROCEDURE IF NOT EXISTS tenure_record_duration(v_cluster VARBINARY(512), v_used BIGINT) {inner}
BEGIN
    DECLARE v_hour BIGINT DEFAULT 3600000000;
    DECLARE v_longest, v_at, v_in_use BIGINT;
    DECLARE v_open BOOLEAN;
    SELECT k.longest, k.longest_at, k.open_epoch = b.epoch INTO v_longest, v_at, v_open
    FROM tenure_basis b LEFT JOIN tenure_clusters k ON k.cluster = v_cluster WHERE b.sole = 1;
    IF v_open AND ABS({now} - v_at) > 24 * v_hour THEN
        SELECT GREATEST(v_used, MAX(duration)) INTO v_in_use FROM tenure_members WHERE cluster = v_cluster;
        UPDATE tenure_clusters SET longest = GREATEST(v_in_use, IF(longest_at = v_at, 0, longest)), longest_at = {now}
        WHERE cluster = v_cluster;
    ELSEIF v_longest IS NULL OR v_used > v_longest OR (v_used = v_longest AND ABS({now} - v_at) > v_hour) THEN
        -- Once a store has lost history, a new cluster may be one that it forgot, so it pauses too.
        INSERT INTO tenure_clusters VALUES (v_cluster, 0, 0, v_used, {now})
        ON DUPLICATE KEY UPDATE longest = GREATEST(longest, v_used), longest_at = {now};
    END IF;
END//

CREATE PROCEDURE IF NOT EXISTS tenure_forget(v_format INT, v_known BIGINT) {entry}
BEGIN
    DECLARE v_done BOOLEAN;
    {on error}
    CALL tenure_enter(v_format, TRUE);
    CALL tenure_new_epoch(v_known, v_done);
    COMMIT;
    SELECT IF(v_done, '{"done":true}', '{"done":false}'), GROUP_CONCAT(id, listener, '000' SEPARATOR '')
    FROM tenure_members WHERE v_done;
END//

-- Comes last in a set-up, and writes what a new store begins with.
CREATE PROCEDURE IF NOT EXISTS tenure_found(v_format INT) {inner}
BEGIN
    DECLARE v_server VARBINARY(300) DEFAULT {server};
    DECLARE v_run BIGINT UNSIGNED DEFAULT UUID_SHORT();
    DECLARE v_created BIGINT;
    CALL tenure_birth(v_created);
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    START TRANSACTION;
    INSERT IGNORE INTO tenure_locks
    WITH RECURSIVE stripes (stripe) AS (SELECT 0 UNION ALL SELECT stripe + 1 FROM stripes WHERE stripe < 512)
    SELECT stripe FROM stripes;
    INSERT IGNORE INTO tenure_basis VALUES (1, v_format, 0, v_server, v_run, v_created, {now});
    COMMIT;
END//
