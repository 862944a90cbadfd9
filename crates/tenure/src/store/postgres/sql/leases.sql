-- Grants, releases and the line of standbys. Nothing here ever waits for a fenced transaction.

CREATE FUNCTION tenure.is_overdue(m tenure.members) RETURNS boolean LANGUAGE sql AS
$$ SELECT tenure.age(m.beat_at) > m.duration $$;

CREATE FUNCTION tenure.member_info(m tenure.members) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object(
        'profile', jsonb_build_object(
            'id', m.id, 'label', m.label, 'process', m.process,
            'config', jsonb_build_object(
                'duration', m.duration, 'renew_interval', m.renew_interval,
                'challenge_stagger', m.challenge_stagger, 'grace', m.grace)),
        'beat', m.beat, 'age', tenure.age(m.beat_at))
$$;

CREATE FUNCTION tenure.line(c text, n text) RETURNS TABLE (place bigint, standby tenure.members)
LANGUAGE sql STABLE AS $$
    SELECT s.place, m
    FROM tenure.standbys s, LATERAL (SELECT m FROM tenure.members m WHERE cluster = c AND id = s.member OFFSET 0) found
    WHERE s.name = n AND s.cluster = c
$$;

-- What "who" holds, with the token, and awaits, without.
CREATE FUNCTION tenure.stakes(c text, who text) RETURNS TABLE (name text, token bigint) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT l.name, l.token FROM tenure.leases l WHERE member = who AND cluster IS NOT DISTINCT FROM c
    UNION ALL SELECT s.name, NULL FROM tenure.standbys s WHERE member = who AND cluster IS NOT DISTINCT FROM c;
END $$;

-- Changes to one name take turns. Names share 256 locks, to bound their use of the lock table.
CREATE FUNCTION tenure.lock_names(c text, names text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1952804469, stripe)
    FROM (SELECT DISTINCT hashtext(c || n) & 255 AS stripe FROM unnest(names) n ORDER BY 1) stripes;
END $$;

-- Locks the row of a standing grant and returns its holder's duration, or else returns NULL. Every
-- new grant deletes that row, so an old snapshot cannot pass either: locking a deleted row is a
-- serialization failure.
CREATE FUNCTION tenure.hold_grant(c text, n text, wanted bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT m.duration FROM tenure.leases l, LATERAL (
            SELECT duration, epoch FROM tenure.members h WHERE h.cluster = l.cluster AND h.id = l.member OFFSET 0) m
        WHERE l.name = n AND l.cluster = c AND l.token = wanted
            AND m.epoch = (SELECT epoch FROM tenure.store) AND EXISTS (SELECT FROM tenure.unbroken)
        FOR KEY SHARE OF l);
END $$;

-- Deletes the row of the grant "ended", unless a fenced transaction has it locked.
CREATE FUNCTION tenure.discard(c text, n text, ended bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM tenure.leases WHERE name = n AND cluster = c AND token = ended FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        DELETE FROM tenure.leases WHERE name = n AND cluster = c;
    END IF;
    RETURN FOUND;
END $$;

-- Takes "who" out of the line and out of the grant, and wakes whoever is next.
CREATE FUNCTION tenure.release(c text, n text, who text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    l tenure.leases;
    successor text;
BEGIN
    SELECT * INTO l FROM tenure.leases WHERE name = n AND cluster = c;
    IF l.member IS DISTINCT FROM who THEN
        DELETE FROM tenure.standbys WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM who;
    END IF;
    IF l.member <> who THEN
        RETURN;
    END IF;
    SELECT (standby).id INTO successor FROM tenure.line(c, n) ORDER BY tenure.is_overdue(standby), place LIMIT 1;
    IF FOUND THEN
        PERFORM pg_notify('tenure_' || successor, n);
    ELSIF tenure.discard(c, n, l.token) THEN
        RETURN;
    END IF;
    UPDATE tenure.leases SET member = NULL, asked_of = NULL, changed_at = tenure.now()
    WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM who;
END $$;

CREATE FUNCTION tenure.standing(c text, n text, l tenure.leases, who text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    holder tenure.members;
    own bigint;
BEGIN
    SELECT * INTO holder FROM tenure.members WHERE cluster = c AND id = l.member;
    IF FOUND THEN
        RETURN jsonb_build_object('behind', tenure.member_info(holder));
    END IF;
    SELECT place INTO own FROM tenure.standbys WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM who;
    RETURN jsonb_build_object('free', jsonb_build_object(
        'rank', (
            SELECT count(*) FROM tenure.line(c, n)
            WHERE (own IS NULL OR place < own) AND NOT tenure.is_overdue(standby)),
        'after', l.token,
        'age', tenure.age(greatest(l.changed_at, (SELECT opened_at FROM tenure.clusters WHERE cluster = c)))));
END $$;

CREATE FUNCTION tenure.claim(me tenure.members, claim jsonb, base bigint, is_open boolean) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    c text := me.cluster;
    n text := claim->>'name';
    l tenure.leases;
    standing jsonb;
    may_take boolean := is_open;
BEGIN
    SELECT * INTO l FROM tenure.leases WHERE name = n AND cluster = c;
    IF l.member = me.id THEN
        RETURN jsonb_build_object('granted', l.token);
    ELSIF FOUND OR NOT is_open OR EXISTS (SELECT FROM tenure.standbys WHERE name = n AND cluster = c) THEN
        standing := tenure.standing(c, n, l, me.id);
        may_take := is_open AND standing ? 'free' AND (standing #>> '{free,rank}' = '0' OR (claim->'jump')::boolean);
    END IF;
    IF may_take AND l.token IS NOT NULL THEN
        may_take := tenure.discard(c, n, l.token);
    END IF;
    IF may_take THEN
        IF standing IS NOT NULL THEN
            DELETE FROM tenure.standbys WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM me.id;
        END IF;
        INSERT INTO tenure.leases (cluster, name, token, member, label, predecessor, changed_at)
        VALUES (c, n, base + nextval('tenure.numbers'), me.id, me.label, l.label, tenure.now())
        RETURNING token INTO l.token;
        RETURN jsonb_build_object('granted', l.token);
    ELSIF NOT (claim->'wait')::boolean
        AND (standing #> '{behind,age}')::bigint <= (standing #> '{behind,profile,config,duration}')::bigint
    THEN
        DELETE FROM tenure.standbys WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM me.id;
        RETURN jsonb_build_object('busy', standing->'behind');
    END IF;
    INSERT INTO tenure.standbys VALUES (c, n, me.id, nextval('tenure.numbers')) ON CONFLICT DO NOTHING;
    RETURN jsonb_build_object('waiting', standing);
END $$;

-- The base for new tokens: above "floor", and at most a tenth of a second behind the clock.
CREATE FUNCTION tenure.token_base(floor bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    number bigint := nextval('tenure.numbers');
    result bigint := (SELECT base FROM tenure.store);
BEGIN
    IF result + number >= floor THEN
        IF result + number >= tenure.now() - 100000 THEN
            RETURN result;
        END IF;
        PERFORM FROM tenure.store FOR UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            RETURN result;
        END IF;
    END IF;
    UPDATE tenure.store SET base = greatest(base, floor - number, tenure.now() - number) RETURNING base INTO result;
    RETURN result;
END $$;

CREATE FUNCTION tenure.write(c text, batch jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    me tenure.members;
    releases text[] := ARRAY(SELECT jsonb_array_elements_text(batch->'releases'));
    history jsonb;
    base bigint;
    n text;
    item jsonb;
    outcomes jsonb[] := '{}';
    stakes jsonb;
BEGIN
    -- Names first, so that the member's heartbeat does not wait while this waits for other members.
    PERFORM tenure.lock_names(c, releases || ARRAY(SELECT jsonb_array_elements(batch->'claims')->>'name'));
    SELECT * INTO me FROM tenure.members WHERE cluster = c AND id = batch->>'member' FOR UPDATE;
    IF NOT FOUND THEN
        RETURN '"gone"';
    ELSIF me.seq NOT BETWEEN (batch->'after')::bigint AND (batch->'seq')::bigint THEN
        RETURN jsonb_build_object('out_of_step', tenure.history(c));
    END IF;
    IF batch->>'open' IS NOT NULL THEN
        INSERT INTO tenure.clusters AS old
        SELECT c, epoch, tenure.now(), me.duration, tenure.now() FROM tenure.store WHERE epoch = (batch->'open')::bigint
        ON CONFLICT (cluster) DO UPDATE SET open_epoch = excluded.open_epoch, opened_at = excluded.opened_at
        WHERE old.open_epoch <> excluded.open_epoch;
    END IF;
    history := tenure.history(c);
    FOREACH n IN ARRAY releases LOOP
        PERFORM tenure.release(c, n, me.id);
    END LOOP;
    FOR item IN SELECT jsonb_array_elements(batch->'claims') LOOP
        base := coalesce(base, tenure.token_base((batch->'floor')::bigint));
        outcomes := array_append(outcomes, tenure.claim(me, item, base, (history->'open')::boolean));
    END LOOP;
    FOR item IN SELECT jsonb_array_elements(batch->'publications') LOOP
        UPDATE tenure.leases SET value = item->>'value'
        WHERE name = item->>'name' AND cluster = c AND token = (item->'token')::bigint
            AND member IS NOT DISTINCT FROM me.id;
    END LOOP;
    UPDATE tenure.members
    SET seq = (batch->'seq')::bigint,
        epoch = CASE WHEN batch->'affirm' = history->'epoch' THEN (history->'epoch')::bigint ELSE epoch END
    WHERE cluster = c AND id = me.id;
    IF (batch->'audit')::boolean THEN
        SELECT jsonb_agg(jsonb_build_array(name, token)) INTO stakes FROM tenure.stakes(c, me.id);
    END IF;
    RETURN jsonb_build_object('written', jsonb_build_object(
        'history', history, 'outcomes', to_jsonb(outcomes), 'stakes', coalesce(stakes, '[]')));
END $$;

CREATE FUNCTION tenure.read(c text, names text[]) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'name', n,
            'grant', CASE WHEN h.info IS NOT NULL THEN jsonb_build_object(
                'holder', h.info, 'token', l.token, 'value', l.value,
                'asked', l.asked_of IS NOT NULL, 'affirmed', h.epoch = (SELECT epoch FROM tenure.store)) END,
            'predecessor', CASE WHEN h.info IS NULL THEN l.label ELSE l.predecessor END,
            'standbys', coalesce(line.standbys, '[]')) ORDER BY position), '[]')
        FROM unnest(names) WITH ORDINALITY asked (n, position)
        LEFT JOIN LATERAL (SELECT * FROM tenure.leases WHERE name = n AND cluster = c LIMIT 1) l ON true
        LEFT JOIN LATERAL (
            SELECT tenure.member_info(m) AS info, epoch FROM tenure.members m
            WHERE cluster = c AND id = l.member OFFSET 0) h ON true
        CROSS JOIN LATERAL (
            SELECT jsonb_agg(tenure.member_info(standby) ORDER BY place) AS standbys FROM tenure.line(c, n)) line
        WHERE h.info IS NOT NULL OR line.standbys IS NOT NULL);
END $$;

-- Rows without a member are skipped before the limit, since a short page means the last one.
CREATE FUNCTION tenure.list(c text, past text, until text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN tenure.read(c, ARRAY(SELECT name FROM (
        (SELECT name FROM tenure.leases WHERE name > past AND cluster = c
            AND EXISTS (SELECT FROM tenure.members WHERE cluster = c AND id = member OFFSET 0)
            ORDER BY name LIMIT 512)
        UNION (SELECT DISTINCT name FROM tenure.standbys WHERE name > past AND cluster = c
            AND EXISTS (SELECT FROM tenure.members WHERE cluster = c AND id = member OFFSET 0)
            ORDER BY name LIMIT 512)
    ) names WHERE until IS NULL OR name < until ORDER BY 1 LIMIT 512));
END $$;

CREATE FUNCTION tenure.ask(c text, n text, wanted bigint, successor text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    holder text;
BEGIN
    PERFORM tenure.lock_names(c, ARRAY[n]);
    UPDATE tenure.leases SET asked_of = member WHERE name = n AND cluster = c AND token = wanted
    RETURNING member INTO holder;
    IF holder IS NULL THEN
        RETURN false;
    END IF;
    UPDATE tenure.standbys SET place = (SELECT min(place) - 1 FROM tenure.standbys WHERE name = n AND cluster = c)
    WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM successor;
    PERFORM pg_notify('tenure_' || holder, '');
    RETURN true;
END $$;

-- A caller may come a tenth of the period early. Its turn then counts from when it was due.
CREATE FUNCTION tenure.take_turn(c text, n text, period bigint, who text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    last tenure.turns;
    now bigint;
    start bigint;
BEGIN
    PERFORM tenure.lock_names(c, ARRAY[n]);
    now := tenure.now();
    SELECT * INTO last FROM tenure.turns WHERE name = n AND cluster = c;
    IF last.caller = who THEN
        -- A repeat is confirmed by a write, like any other.
        UPDATE tenure.turns SET caller = who WHERE name = n AND cluster = c;
        RETURN true;
    ELSIF last.started_at > now + period THEN
        -- The clock was set back: wait one period, not until it has caught up.
        UPDATE tenure.turns SET started_at = now, expires_at = now + 2 * period WHERE name = n AND cluster = c;
        RETURN false;
    ELSIF now < last.started_at + period - period / 10 THEN
        RETURN false;
    END IF;
    start := greatest(now, last.started_at + period);
    INSERT INTO tenure.turns VALUES (c, n, who, start, start + 2 * period)
    ON CONFLICT (name, cluster) DO UPDATE SET caller = who, started_at = start, expires_at = excluded.expires_at;
    DELETE FROM tenure.turns WHERE cluster = c AND name = ANY (ARRAY(
        SELECT name FROM tenure.turns WHERE expires_at <= now AND cluster = c FOR UPDATE SKIP LOCKED));
    RETURN true;
END $$;
