-- Grants, releases and the line of standbys. Nothing here ever waits for a fenced transaction.
--
-- A call's time goes mostly to starting its statements, so the usual cases run few. An assignment
-- to "ignored" stands for PERFORM where time counts, since a plain expression starts none.

CREATE OR REPLACE FUNCTION tenure.is_overdue(m tenure.members) RETURNS boolean LANGUAGE sql AS
$$ SELECT tenure.age(m.beat_at) > m.duration $$;

CREATE OR REPLACE FUNCTION tenure.member_info(m tenure.members) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object(
        'profile', jsonb_build_object(
            'id', m.id, 'label', m.label, 'process', m.process,
            'config', jsonb_build_object(
                'duration', m.duration, 'renew_interval', m.renew_interval,
                'challenge_stagger', m.challenge_stagger, 'grace', m.grace)),
        'beat', m.beat, 'age', tenure.age(m.beat_at))
$$;

CREATE OR REPLACE FUNCTION tenure.line(c text, n text) RETURNS TABLE (place bigint, standby tenure.members)
LANGUAGE sql STABLE AS $$
    SELECT s.place, m
    FROM tenure.standbys s, LATERAL (SELECT m FROM tenure.members m WHERE cluster = c AND id = s.member OFFSET 0) found
    WHERE s.name = n AND s.cluster = c
$$;

-- What "who" holds, with the token, and awaits, without.
CREATE OR REPLACE FUNCTION tenure.stakes(c text, who text) RETURNS TABLE (name text, token bigint)
LANGUAGE sql STABLE AS $$
    SELECT l.name, l.token FROM tenure.leases l WHERE member = who AND cluster IS NOT DISTINCT FROM c
    UNION ALL SELECT s.name, NULL FROM tenure.standbys s WHERE member = who AND cluster IS NOT DISTINCT FROM c
$$;

-- Changes to one name take turns. Names share 256 locks, to bound their use of the lock table.
CREATE OR REPLACE FUNCTION tenure.lock_names(c text, names text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ignored text;
BEGIN
    IF cardinality(names) = 1 THEN
        ignored := pg_advisory_xact_lock(1952804469, hashtext(c || names[1]) & 255);
    ELSE
        PERFORM pg_advisory_xact_lock(1952804469, stripe)
        FROM (SELECT DISTINCT hashtext(c || n) & 255 AS stripe FROM unnest(names) n ORDER BY 1) stripes;
    END IF;
END $$;

-- Locks the row of a standing grant and returns its holder's duration, or else returns NULL. Every
-- new grant deletes that row, so an old snapshot cannot pass either: locking a deleted row is a
-- serialization failure.
CREATE OR REPLACE FUNCTION tenure.hold_grant(c text, n text, wanted bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    result bigint;
BEGIN
    SELECT m.duration INTO result FROM tenure.leases l, LATERAL (
        SELECT duration, epoch FROM tenure.members h WHERE h.cluster = l.cluster AND h.id = l.member OFFSET 0) m
    WHERE l.name = n AND l.cluster = c AND l.token = wanted
        AND m.epoch = (SELECT epoch FROM tenure.store) AND EXISTS (SELECT FROM tenure.unbroken)
    FOR KEY SHARE OF l;
    RETURN result;
END $$;

-- Deletes the row of the grant "ended", unless a fenced transaction has it locked.
CREATE OR REPLACE FUNCTION tenure.discard(c text, n text, ended bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM tenure.leases WHERE name = n AND cluster = c AND token = ended FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        DELETE FROM tenure.leases WHERE name = n AND cluster = c;
    END IF;
    RETURN FOUND;
END $$;

-- The first in line who is not overdue, or else the first. It looks up no more members than it must.
CREATE OR REPLACE FUNCTION tenure.successor(c text, n text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    SELECT member INTO result FROM (
        SELECT member FROM tenure.standbys WHERE name = n AND cluster = c ORDER BY place OFFSET 0) s
    WHERE (SELECT tenure.age(beat_at) <= duration FROM tenure.members WHERE cluster = c AND id = s.member);
    IF NOT FOUND THEN
        SELECT (standby).id INTO result FROM tenure.line(c, n) ORDER BY place LIMIT 1;
    END IF;
    RETURN result;
END $$;

-- Takes "who" out of the line and out of the grant, and wakes whoever is next.
CREATE OR REPLACE FUNCTION tenure.release(c text, n text, who text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    holder text;
    ended bigint;
    successor text;
    ignored text;
BEGIN
    SELECT member, token INTO holder, ended FROM tenure.leases WHERE name = n AND cluster = c;
    IF holder IS DISTINCT FROM who THEN
        DELETE FROM tenure.standbys WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM who;
        IF holder IS NOT NULL THEN
            RETURN;
        END IF;
    END IF;
    successor := tenure.successor(c, n);
    IF successor IS NOT NULL THEN
        ignored := pg_notify('tenure_' || successor, n);
    ELSIF tenure.discard(c, n, ended) THEN
        RETURN;
    END IF;
    UPDATE tenure.leases SET member = NULL, asked_of = NULL, changed_at = tenure.now()
    WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM who;
END $$;

-- Releases "names". One statement does for the grants that nobody awaits and no fence has locked.
CREATE OR REPLACE FUNCTION tenure.release_all(c text, names text[], who text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    n text := names[1];
    gone text[];
    ignored text;
BEGIN
    IF cardinality(names) = 1 THEN
        DELETE FROM tenure.leases WHERE ctid = (
            SELECT ctid FROM tenure.leases WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM who
                AND NOT EXISTS (SELECT FROM tenure.standbys WHERE name = n AND cluster = c)
            FOR UPDATE SKIP LOCKED);
        IF NOT FOUND THEN
            ignored := tenure.release(c, n, who);
        END IF;
        RETURN;
    END IF;
    WITH deleted AS (
        DELETE FROM tenure.leases WHERE ctid = ANY (ARRAY(
            SELECT (
                SELECT ctid FROM tenure.leases WHERE name = it AND cluster = c AND member IS NOT DISTINCT FROM who
                FOR UPDATE SKIP LOCKED)
            FROM unnest(names) it
            WHERE NOT EXISTS (SELECT FROM tenure.standbys WHERE name = it AND cluster = c OFFSET 0)))
        RETURNING name)
    SELECT array_agg(name) INTO gone FROM deleted;
    IF cardinality(gone) IS DISTINCT FROM cardinality(names) THEN
        PERFORM tenure.release(c, it, who) FROM unnest(names) it WHERE array_position(gone, it) IS NULL;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION tenure.standing(c text, n text, l tenure.leases, who text) RETURNS jsonb LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION tenure.claim(me tenure.members, claim jsonb, base bigint, is_open boolean) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    c text := me.cluster;
    n text := claim->>'name';
    l tenure.leases;
    first text;
    standing jsonb;
    may_take boolean := is_open;
BEGIN
    SELECT * INTO l FROM tenure.leases WHERE name = n AND cluster = c;
    IF l.member IS NULL THEN
        SELECT member INTO first FROM tenure.standbys WHERE name = n AND cluster = c ORDER BY place LIMIT 1;
    ELSIF l.member = me.id THEN
        RETURN jsonb_build_object('granted', l.token);
    END IF;
    IF l.member IS NOT NULL OR first <> me.id OR NOT is_open THEN
        standing := tenure.standing(c, n, l, me.id);
        may_take := is_open AND standing ? 'free' AND (standing #>> '{free,rank}' = '0' OR (claim->'jump')::boolean);
    END IF;
    IF may_take AND (l.token IS NULL OR tenure.discard(c, n, l.token)) THEN
        IF first IS NOT NULL OR standing IS NOT NULL THEN
            DELETE FROM tenure.standbys WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM me.id;
        END IF;
        l.token := base + nextval('tenure.numbers');
        INSERT INTO tenure.leases (cluster, name, token, member, label, predecessor, changed_at)
        VALUES (c, n, l.token, me.id, me.label, l.label, tenure.now());
        RETURN jsonb_build_object('granted', l.token);
    ELSIF NOT (claim->'wait')::boolean
        AND (standing #> '{behind,age}')::bigint <= (standing #> '{behind,profile,config,duration}')::bigint
    THEN
        DELETE FROM tenure.standbys WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM me.id;
        RETURN jsonb_build_object('busy', standing->'behind');
    END IF;
    standing := coalesce(standing, tenure.standing(c, n, l, me.id));
    INSERT INTO tenure.standbys VALUES (c, n, me.id, nextval('tenure.numbers')) ON CONFLICT DO NOTHING;
    RETURN jsonb_build_object('waiting', standing);
END $$;

-- The outcomes of several claims, for "names". One statement grants those that nobody holds or awaits.
CREATE OR REPLACE FUNCTION tenure.claim_all(me tenure.members, claims jsonb, names text[], base bigint, is_open boolean)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    c text := me.cluster;
    now bigint := tenure.now();
    tokens jsonb;
    outcomes jsonb;
BEGIN
    WITH granted AS (
        INSERT INTO tenure.leases (cluster, name, token, member, label, changed_at)
        SELECT c, it, base + nextval('tenure.numbers'), me.id, me.label, now FROM unnest(names) it
        WHERE is_open AND NOT EXISTS (SELECT FROM tenure.leases WHERE name = it AND cluster = c OFFSET 0)
            AND NOT EXISTS (SELECT FROM tenure.standbys WHERE name = it AND cluster = c OFFSET 0)
        ON CONFLICT DO NOTHING RETURNING name, token)
    SELECT jsonb_object_agg(name, token) INTO tokens FROM granted;
    SELECT '[' || string_agg(coalesce(
        '{"granted":' || (tokens->>it) || '}', tenure.claim(me, claims->(at::integer - 1), base, is_open)::text),
        ',') || ']'
    INTO outcomes FROM unnest(names) WITH ORDINALITY asked (it, at);
    RETURN outcomes;
END $$;

-- The base for new tokens: above "floor", and at most a tenth of a second behind the clock.
CREATE OR REPLACE FUNCTION tenure.token_base(floor bigint) RETURNS bigint LANGUAGE plpgsql AS $$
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

-- The names in a list of releases or of claims.
CREATE OR REPLACE FUNCTION tenure.names(list jsonb) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF list = '[]' THEN
        RETURN '{}';
    ELSIF list->1 IS NULL THEN
        RETURN ARRAY[coalesce(list->0->>'name', list->>0)];
    END IF;
    RETURN ARRAY(SELECT coalesce(it->>'name', it #>> '{}') FROM jsonb_array_elements(list) it);
END $$;

CREATE OR REPLACE FUNCTION tenure.write(c text, batch jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    who text := batch->>'member';
    claims jsonb := batch->'claims';
    released text[] := tenure.names(batch->'releases');
    claimed text[] := tenure.names(claims);
    me tenure.members;
    known record;
    item jsonb;
    outcomes jsonb;
    stakes jsonb;
    ignored text;
BEGIN
    -- Names first, so that the member's heartbeat does not wait while this waits for other members.
    ignored := tenure.lock_names(c, released || claimed);
    UPDATE tenure.members SET seq = (batch->'seq')::bigint
    WHERE cluster = c AND id = who AND seq BETWEEN (batch->'after')::bigint AND (batch->'seq')::bigint
    RETURNING * INTO me;
    IF NOT FOUND THEN
        PERFORM FROM tenure.members WHERE cluster = c AND id = who;
        RETURN CASE WHEN FOUND THEN jsonb_build_object('out_of_step', tenure.history(c)) ELSE '"gone"' END;
    ELSIF batch->>'open' IS NOT NULL THEN
        INSERT INTO tenure.clusters AS old
        SELECT c, epoch, tenure.now(), me.duration, tenure.now() FROM tenure.store WHERE epoch = (batch->'open')::bigint
        ON CONFLICT (cluster) DO UPDATE SET open_epoch = excluded.open_epoch, opened_at = excluded.opened_at
        WHERE old.open_epoch <> excluded.open_epoch;
    END IF;
    SELECT s.base, s.epoch, coalesce(k.open_epoch = s.epoch, false) AS open, coalesce(k.longest, 0) AS longest
    INTO known FROM tenure.store s LEFT JOIN tenure.clusters k ON k.cluster = c;
    IF released <> '{}' THEN
        ignored := tenure.release_all(c, released, who);
    END IF;
    IF claimed <> '{}' THEN
        IF (known.base + nextval('tenure.numbers') >= greatest((batch->'floor')::bigint, tenure.now() - 100000))
            IS NOT TRUE
        THEN
            known.base := tenure.token_base((batch->'floor')::bigint);
        END IF;
        outcomes := CASE cardinality(claimed)
            WHEN 1 THEN '[]' || tenure.claim(me, claims->0, known.base, known.open)
            ELSE tenure.claim_all(me, claims, claimed, known.base, known.open) END;
    END IF;
    IF batch->'publications' <> '[]' THEN
        FOR item IN SELECT jsonb_array_elements(batch->'publications') LOOP
            UPDATE tenure.leases SET value = item->>'value'
            WHERE name = item->>'name' AND cluster = c AND token = (item->'token')::bigint
                AND member IS NOT DISTINCT FROM who;
        END LOOP;
    END IF;
    IF me.epoch <> known.epoch AND (batch->>'affirm')::bigint = known.epoch THEN
        UPDATE tenure.members SET epoch = known.epoch WHERE cluster = c AND id = who;
    END IF;
    IF (batch->'audit')::boolean THEN
        SELECT jsonb_agg(jsonb_build_array(name, token)) INTO stakes FROM tenure.stakes(c, who);
    END IF;
    RETURN format('{"written":{"history":{"epoch":%s,"open":%s,"longest":%s},"outcomes":%s,"stakes":%s}}',
        known.epoch, known.open::text, known.longest, coalesce(outcomes, '[]'), coalesce(stakes, '[]'));
END $$;

CREATE OR REPLACE FUNCTION tenure.read(c text, names text[]) RETURNS jsonb LANGUAGE plpgsql AS $$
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
CREATE OR REPLACE FUNCTION tenure.list(c text, past text, until text) RETURNS jsonb LANGUAGE plpgsql AS $$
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

CREATE OR REPLACE FUNCTION tenure.ask(c text, n text, wanted bigint, successor text) RETURNS boolean LANGUAGE plpgsql AS $$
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
CREATE OR REPLACE FUNCTION tenure.take_turn(c text, n text, period bigint, who text) RETURNS boolean LANGUAGE plpgsql AS $$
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

REVOKE ALL ON FUNCTION tenure.successor, tenure.release_all, tenure.claim_all, tenure.names FROM PUBLIC;
