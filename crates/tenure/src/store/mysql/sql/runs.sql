-- Starting a statement costs ten times what its row does. So a run of releases or claims that meet
-- no obstacle is done by a few statements for all. Otherwise "v_done" is false, nothing has changed,
-- and the caller takes them one by one. "v_places" lists where each name is in "v_run".

-- For grants of "v_who" that nobody awaits, and no fenced transaction holds.
CREATE PROCEDURE IF NOT EXISTS tenure_release_run(
    v_cluster VARBINARY(512), v_who VARBINARY(32), v_run MEDIUMBLOB, v_places TEXT CHARACTER SET utf8mb4,
    OUT v_done BOOLEAN) {inner}
BEGIN
    SELECT COUNT(*) = JSON_LENGTH(v_places) INTO v_done FROM {run}
    STRAIGHT_JOIN tenure_leases l FORCE INDEX (PRIMARY) ON l.cluster = v_cluster AND l.name = {run name}
    STRAIGHT_JOIN tenure_passes p ON p.cluster = l.cluster AND p.name = l.name AND p.token = l.token
    STRAIGHT_JOIN tenure_pins pin ON pin.cluster = l.cluster AND pin.name = l.name AND pin.token = l.token
    WHERE l.holder = v_who
    -- Only MySQL reads the list of tables, and it needs one.
    FOR UPDATE /*!80000 OF l, p, pin */ SKIP LOCKED;
    IF v_done THEN
        SELECT COUNT(*) = 0 INTO v_done FROM {run}
        STRAIGHT_JOIN tenure_standbys s FORCE INDEX (PRIMARY) ON s.cluster = v_cluster AND s.name = {run name};
    END IF;
    IF v_done THEN
        DELETE l, p, pin FROM {run}
        STRAIGHT_JOIN tenure_leases l FORCE INDEX (PRIMARY) ON l.cluster = v_cluster AND l.name = {run name}
        STRAIGHT_JOIN tenure_passes p ON p.cluster = l.cluster AND p.name = l.name
        STRAIGHT_JOIN tenure_pins pin ON pin.cluster = l.cluster AND pin.name = l.name;
    END IF;
END//

-- For distinct names of which the store has no trace.
CREATE PROCEDURE IF NOT EXISTS tenure_claim_run(
    v_cluster VARBINARY(512), v_who VARBINARY(32), v_run MEDIUMBLOB, v_places TEXT CHARACTER SET utf8mb4,
    v_floor BIGINT, OUT v_outcomes BLOB, OUT v_done BOOLEAN) {inner}
body: BEGIN
    DECLARE v_least BIGINT;
    SELECT COUNT(COALESCE(l.token, p.token, pin.token, s.place)) = 0 INTO v_done FROM {run}
    LEFT JOIN tenure_leases l FORCE INDEX (PRIMARY) ON l.cluster = v_cluster AND l.name = {run name}
    LEFT JOIN tenure_passes p ON p.cluster = v_cluster AND p.name = {run name}
    LEFT JOIN tenure_pins pin ON pin.cluster = v_cluster AND pin.name = {run name}
    LEFT JOIN tenure_standbys s FORCE INDEX (PRIMARY) ON s.cluster = v_cluster AND s.name = {run name};
    IF NOT v_done THEN
        LEAVE body;
    END IF;
    -- No number is ever committed, so the rows that follow this one are all this call's.
    CALL tenure_mint(v_floor, v_least);
    INSERT INTO tenure_numbers (name) SELECT {run name} FROM {run} ORDER BY r.place;
    INSERT INTO tenure_leases (cluster, name, token, holder, label, changed_at)
    SELECT v_cluster, n.name, n.number, v_who, m.label, {now} FROM tenure_members m, tenure_numbers n
    WHERE m.cluster = v_cluster AND m.id = v_who AND n.number > v_least;
    INSERT INTO tenure_passes
    SELECT v_cluster, n.name, n.number, m.epoch, m.duration FROM tenure_members m, tenure_numbers n
    WHERE m.cluster = v_cluster AND m.id = v_who AND n.number > v_least;
    INSERT INTO tenure_pins SELECT v_cluster, name, number FROM tenure_numbers WHERE number > v_least;
    SELECT GROUP_CONCAT('{"granted":', number, '}' ORDER BY number) INTO v_outcomes
    FROM tenure_numbers WHERE number > v_least;
    -- A range would wait for the rows of other calls.
    DELETE n FROM {run}
    STRAIGHT_JOIN tenure_pins pin ON pin.cluster = v_cluster AND pin.name = {run name}
    STRAIGHT_JOIN tenure_numbers n ON n.number = pin.token;
END//
