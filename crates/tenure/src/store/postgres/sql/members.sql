-- Joining, heartbeats, and the end of a member.

CREATE FUNCTION tenure.pulse(me tenure.members) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN jsonb_build_object('seq', me.seq, 'history', tenure.history(me.cluster), 'asked', (
        SELECT coalesce(jsonb_agg(jsonb_build_array(name, token)), '[]')
        FROM tenure.leases WHERE asked_of = me.id AND cluster IS NOT DISTINCT FROM me.cluster));
END $$;

CREATE FUNCTION tenure.join(c text, profile jsonb, number bigint) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    config jsonb := profile->'config';
    me tenure.members;
BEGIN
    INSERT INTO tenure.members AS old VALUES (
        c, profile->>'id', profile->>'label', (config->'duration')::bigint, (config->'renew_interval')::bigint,
        (config->'challenge_stagger')::bigint, (config->'grace')::bigint, profile->>'process',
        number, tenure.now(), number, (SELECT epoch FROM tenure.store))
    ON CONFLICT (cluster, id) DO UPDATE SET
        beat = CASE WHEN old.seq < number THEN greatest(old.beat, number) ELSE old.beat END,
        beat_at = CASE WHEN old.seq < number THEN excluded.beat_at ELSE old.beat_at END,
        epoch = CASE WHEN old.seq < number THEN excluded.epoch ELSE old.epoch END,
        seq = greatest(old.seq, number)
    RETURNING * INTO me;
    PERFORM tenure.record_duration(c, me.duration);
    RETURN jsonb_build_object('pulse', tenure.pulse(me));
END $$;

CREATE FUNCTION tenure.renew(c text, who text, number bigint) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    me tenure.members;
BEGIN
    UPDATE tenure.members
    SET beat = greatest(beat, number), beat_at = CASE WHEN beat < number THEN tenure.now() ELSE beat_at END
    WHERE cluster = c AND id = who RETURNING * INTO me;
    IF NOT FOUND THEN
        RETURN '"gone"';
    END IF;
    RETURN jsonb_build_object('pulse', tenure.pulse(me));
END $$;

CREATE FUNCTION tenure.survey(c text, who text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    me tenure.members;
    l tenure.leases;
    n text;
    standings jsonb[] := '{}';
BEGIN
    SELECT * INTO me FROM tenure.members WHERE cluster = c AND id = who;
    IF NOT FOUND THEN
        RETURN '"gone"';
    END IF;
    FOR n IN SELECT name FROM tenure.standbys WHERE member = who AND cluster IS NOT DISTINCT FROM c LOOP
        SELECT * INTO l FROM tenure.leases WHERE name = n AND cluster = c;
        standings := array_append(standings, jsonb_build_array(n, tenure.standing(c, n, l, who)));
    END LOOP;
    RETURN jsonb_build_object('survey', jsonb_build_array(tenure.pulse(me), to_jsonb(standings)));
END $$;

-- Deletes the rows of "who" (ended grants, for NULL) that nobody waits for and no fence has locked.
CREATE FUNCTION tenure.discard_all(c text, who text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF who IS NULL THEN
        DELETE FROM tenure.leases WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM tenure.leases l WHERE member IS NULL AND cluster IS NOT DISTINCT FROM c
                AND NOT EXISTS (SELECT FROM tenure.standbys s WHERE s.name = l.name AND s.cluster = c OFFSET 0)
            FOR UPDATE SKIP LOCKED));
    ELSE
        DELETE FROM tenure.leases WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM tenure.leases l WHERE member = who AND cluster IS NOT DISTINCT FROM c
                AND NOT EXISTS (SELECT FROM tenure.standbys s WHERE s.name = l.name AND s.cluster = c OFFSET 0)
            FOR UPDATE SKIP LOCKED));
    END IF;
END $$;

CREATE FUNCTION tenure.end_member(c text, who text, seen bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    n text;
    ignored text;
BEGIN
    DELETE FROM tenure.members WHERE cluster = c AND id = who AND (seen IS NULL OR beat = seen);
    IF NOT FOUND THEN
        RETURN NOT EXISTS (SELECT FROM tenure.members WHERE cluster = c AND id = who);
    END IF;
    ignored := tenure.discard_all(c, who);
    -- In one order, so that two ends cannot deadlock.
    FOR n IN SELECT name FROM tenure.stakes(c, who) ORDER BY name COLLATE "C" LOOP
        ignored := tenure.release(c, n, who);
    END LOOP;
    RETURN true;
END $$;

CREATE FUNCTION tenure.sweep(c text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM tenure.discard_all(c, NULL);
    RETURN to_jsonb(ARRAY(
        SELECT tenure.member_info(m) FROM tenure.members m WHERE cluster = c AND tenure.is_overdue(m) LIMIT 512));
END $$;

-- Plays a takeover and undoes it. A session compiles and plans each statement on its first use,
-- which would otherwise be most of a real takeover's time.
CREATE FUNCTION tenure.rehearse() RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    c text := gen_random_uuid();
    ids text[] := ARRAY[md5(c), md5(c || c)];
    n text[] := '{rehearsal}';
    who text;
BEGIN
    INSERT INTO tenure.clusters SELECT c, epoch, 0, 0, 0 FROM tenure.store;
    FOREACH who IN ARRAY ids LOOP
        INSERT INTO tenure.members (
            cluster, id, label, duration, renew_interval, challenge_stagger, grace, beat, beat_at, seq, epoch)
        VALUES (c, who, who, 10000000, 2000000, 250000, 500000, 1, tenure.now(), 1, (SELECT epoch FROM tenure.store));
        PERFORM tenure.write(tenure.format(), c, who, 1, 1, 0, NULL, NULL, n, '{t}', '{f}', NULL);
    END LOOP;
    PERFORM tenure.survey(c, ids[1]);
    PERFORM tenure.end_member(c, ids[1], NULL);
    PERFORM tenure.write(tenure.format(), c, ids[2], 1, 1, 0, NULL, NULL, n, '{t}', '{f}', NULL);
    PERFORM tenure.write(tenure.format(), c, ids[2], 1, 1, 0, NULL, n, NULL, NULL, NULL, NULL);
    RAISE SQLSTATE 'TN004';
EXCEPTION WHEN OTHERS THEN
    -- A rehearsal that fails must not fail the call that it rides on.
    RETURN jsonb_build_object('done', SQLSTATE = 'TN004');
END $$;
