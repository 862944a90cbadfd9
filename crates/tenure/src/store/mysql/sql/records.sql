-- Ordered keys, and atomic batches guarded by a lease's token.

CREATE PROCEDURE IF NOT EXISTS tenure_scan(
    v_format INT, v_cluster VARBINARY(512), v_from VARBINARY(1028), v_until VARBINARY(1028), v_known BIGINT,
    v_most INT, v_reverse BOOLEAN) {entry}
BEGIN
    DECLARE v_count, v_bytes, v_size INT DEFAULT 0;
    DECLARE v_rising CURSOR FOR SELECT size FROM {range} ORDER BY path LIMIT v_most;
    DECLARE v_falling CURSOR FOR SELECT size FROM {range} ORDER BY path DESC LIMIT v_most;
    {on error}
    CALL tenure_enter(v_format, FALSE);
    SELECT CONCAT('{"page":{"epoch":', epoch, ',"now":', {now}, ',"records":[]}}'), '' FROM tenure_basis WHERE sole = 1;
    -- The sizes come first, so that no value is read that does not fit the page.
    BEGIN
        DECLARE EXIT HANDLER FOR NOT FOUND BEGIN END;
        IF v_reverse THEN
            OPEN v_falling;
        ELSE
            OPEN v_rising;
        END IF;
        WHILE v_bytes < 4194304 DO
            IF v_reverse THEN
                FETCH v_falling INTO v_size;
            ELSE
                FETCH v_rising INTO v_size;
            END IF;
            SET v_count = v_count + 1, v_bytes = v_bytes + v_size;
        END WHILE;
    END;
    IF v_reverse THEN
        SELECT path, version, value FROM {range} ORDER BY path DESC LIMIT v_count;
    ELSE
        SELECT path, version, value FROM {range} ORDER BY path LIMIT v_count;
    END IF;
    COMMIT;
END//

CREATE PROCEDURE IF NOT EXISTS tenure_append(
    v_cluster VARBINARY(512), v_prefix VARBINARY(1024), v_value LONGBLOB, v_keep BIGINT) {inner}
BEGIN
    DECLARE v_from VARBINARY(1024) DEFAULT CONCAT(v_prefix, REPEAT('0', 16));
    DECLARE v_until VARBINARY(1024) DEFAULT CONCAT(v_prefix, ':');
    DECLARE v_digits VARBINARY(1024) DEFAULT REPEAT('0', 16);
    DECLARE v_next, v_version BIGINT;
    DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END;
    SELECT SUBSTRING(path, LENGTH(v_prefix) + 1) INTO v_digits FROM tenure_records FORCE INDEX (PRIMARY)
    WHERE cluster = v_cluster AND path >= v_from AND path < v_until ORDER BY path DESC LIMIT 1;
    IF HEX(v_digits) NOT REGEXP '^(3[0-9]){16}$' THEN
        SIGNAL SQLSTATE 'TN003' SET MESSAGE_TEXT = 'a row of tenure_records is not one that was appended';
    END IF;
    SET v_next = v_digits, v_next = v_next + 1;
    CALL tenure_mint(0, v_version);
    INSERT INTO tenure_records
    VALUES (v_cluster, CONCAT(v_prefix, LPAD(v_next, 16, '0')), v_version, LENGTH(v_value), v_value);
    IF v_next > v_keep THEN
        SET v_until = CONCAT(v_prefix, LPAD(v_next - v_keep + 1, 16, '0'));
        DELETE FROM tenure_records WHERE cluster = v_cluster AND path >= v_from AND path < v_until;
    END IF;
END//

-- Checks come before writes in "v_items". What does not fit one packet was sent ahead, into the
-- session's variables @tenure_part_1 to "v_parts", so no lock ever waits for the client.
CREATE PROCEDURE IF NOT EXISTS tenure_commit(
    v_format INT, v_cluster VARBINARY(512), v_stripes BLOB, v_items LONGBLOB, v_parts INT) {entry}
body: BEGIN
    {item}
    DECLARE v_part INT DEFAULT 0;
    DECLARE v_version, v_found BIGINT;
    DECLARE v_holds BOOLEAN DEFAULT TRUE;
    DECLARE v_start LONGBLOB;
    DECLARE v_hints MEDIUMBLOB DEFAULT '';
    {on error}
    CALL tenure_enter(v_format, TRUE);
    CALL tenure_lock(v_stripes);
    CALL tenure_mint(0, v_version);
    WHILE v_at <= LENGTH(v_items) OR v_part < v_parts DO
        IF v_at > LENGTH(v_items) THEN
            SET v_part = v_part + 1, v_at = 1;
            SET @tenure_part = CONCAT('SET @tenure_part = @tenure_part_', v_part, ', @tenure_part_', v_part, ' = NULL');
            PREPARE tenure_part FROM @tenure_part;
            EXECUTE tenure_part;
            DEALLOCATE PREPARE tenure_part;
            SET v_items = @tenure_part, @tenure_part = NULL;
        END IF;
        {next item}
        IF v_start IS NOT NULL THEN
            SET v_second = CONCAT(v_start, v_second), v_second_size = LENGTH(v_second), v_start = NULL;
        END IF;
        CASE v_kind
        WHEN 'p' THEN
            INSERT INTO tenure_records VALUES (v_cluster, v_first, v_version, v_second_size, v_second)
            ON DUPLICATE KEY UPDATE version = v_version, size = VALUES(size), value = VALUES(value);
        WHEN 'e' THEN
            SELECT MAX(version) = v_number INTO v_holds FROM tenure_records WHERE cluster = v_cluster AND path = v_first;
        WHEN 'n' THEN
            SELECT COUNT(*) = 0 INTO v_holds FROM tenure_records WHERE cluster = v_cluster AND path = v_first;
        WHEN 'k' THEN
            DELETE FROM tenure_records WHERE cluster = v_cluster AND path = v_first;
        WHEN 'd' THEN
            DELETE FROM tenure_records WHERE cluster = v_cluster AND path >= v_first AND path < v_second;
        WHEN 'a' THEN
            CALL tenure_append(v_cluster, v_first, v_second, v_number);
        WHEN 'f' THEN
            CALL tenure_hold(v_cluster, v_first, v_number, v_found);
            SET v_holds = v_found IS NOT NULL;
        WHEN 'h' THEN
            SELECT epoch = v_number INTO v_holds FROM tenure_basis WHERE sole = 1;
        WHEN 't' THEN
            SET v_holds = {now} >= v_number;
        WHEN 'w' THEN
            SELECT MAX(CONCAT(m.id, m.listener, '000')) INTO v_second FROM tenure_leases l
            STRAIGHT_JOIN tenure_members m ON m.cluster = l.cluster AND m.id = l.holder
            WHERE l.cluster = v_cluster AND l.name = v_first;
            SET v_hints = CONCAT_WS('', v_hints, v_second);
        WHEN '+' THEN
            SET v_start = v_second;
        END CASE;
        IF v_holds IS NOT TRUE THEN
            ROLLBACK;
            SELECT IF(v_kind = 'f', '"fenced"', '"conflict"'), '';
            LEAVE body;
        END IF;
    END WHILE;
    COMMIT;
    SELECT CONCAT('{"committed":', v_version, '}'), v_hints;
END//
