-- Grants, releases and the line of standbys. Nothing here ever waits for a fenced transaction.
--
-- A call's time goes mostly to starting its statements and expressions, so the usual cases run few.
-- An assignment to "ignored" stands for PERFORM where time counts, since it starts no statement.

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
CREATE FUNCTION tenure.stakes(c text, who text) RETURNS TABLE (name text, token bigint)
LANGUAGE sql STABLE AS $$
    SELECT l.name, l.token FROM tenure.leases l WHERE member = who AND cluster IS NOT DISTINCT FROM c
    UNION ALL SELECT s.name, NULL FROM tenure.standbys s WHERE member = who AND cluster IS NOT DISTINCT FROM c
$$;

-- Changes to one name take turns. Names share 256 locks, to bound their use of the lock table.
CREATE FUNCTION tenure.lock_names(c text, names text[]) RETURNS void LANGUAGE plpgsql AS $$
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
CREATE FUNCTION tenure.hold_grant(c text, n text, wanted bigint) RETURNS bigint LANGUAGE plpgsql AS $$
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
CREATE FUNCTION tenure.discard(c text, n text, ended bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM tenure.leases WHERE ctid = (
        SELECT ctid FROM tenure.leases WHERE name = n AND cluster = c AND token = ended FOR UPDATE SKIP LOCKED);
    RETURN FOUND;
END $$;

-- The first in line who is not overdue, or else the first. It looks up no more members than it must.
CREATE FUNCTION tenure.successor(c text, n text) RETURNS text LANGUAGE plpgsql AS $$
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
CREATE FUNCTION tenure.release(c text, n text, who text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    l tenure.leases;
    successor text;
    ignored text;
BEGIN
    SELECT * INTO l FROM tenure.leases WHERE name = n AND cluster = c;
    IF l.member IS DISTINCT FROM who THEN
        DELETE FROM tenure.standbys WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM who;
        IF l.member IS NOT NULL THEN
            RETURN;
        END IF;
    END IF;
    successor := tenure.successor(c, n);
    IF successor IS NOT NULL THEN
        ignored := pg_notify('tenure_' || successor, n);
    ELSIF tenure.discard(c, n, l.token) THEN
        RETURN;
    END IF;
    UPDATE tenure.leases SET member = NULL, asked_of = NULL, changed_at = tenure.now()
    WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM who;
END $$;

-- Releases "names". One statement does for the grants that nobody awaits and no fence has locked.
CREATE FUNCTION tenure.release_all(c text, names text[], who text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    gone text[];
BEGIN
    WITH deleted AS (
        DELETE FROM tenure.leases WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM tenure.leases
            WHERE name = ANY (names) AND cluster = c AND member IS NOT DISTINCT FROM who
                AND name NOT IN (SELECT name FROM tenure.standbys WHERE name = ANY (names) AND cluster = c)
            FOR UPDATE SKIP LOCKED))
        RETURNING name)
    SELECT array_agg(name) INTO gone FROM deleted;
    IF cardinality(gone) IS DISTINCT FROM cardinality(names) THEN
        PERFORM tenure.release(c, it, who) FROM unnest(names) it WHERE array_position(gone, it) IS NULL;
    END IF;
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

-- The outcome of one claim, as JSON.
CREATE FUNCTION tenure.claim(
    c text, n text, who text, label text, wait boolean, jump boolean, base bigint, is_open boolean)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    l tenure.leases;
    first text;
    standing jsonb;
    granted bigint;
BEGIN
    SELECT * INTO l FROM tenure.leases WHERE name = n AND cluster = c;
    IF l.member IS NULL THEN
        SELECT member INTO first FROM tenure.standbys WHERE name = n AND cluster = c ORDER BY place LIMIT 1;
    ELSIF l.member = who THEN
        RETURN '{"granted":' || l.token || '}';
    END IF;
    IF l.member IS NOT NULL OR first <> who OR NOT is_open THEN
        standing := tenure.standing(c, n, l, who);
    END IF;
    IF standing IS NULL OR is_open AND standing ? 'free' AND (jump OR standing #>> '{free,rank}' = '0') THEN
        IF l.token IS NULL OR tenure.discard(c, n, l.token) THEN
            IF first IS NOT NULL OR standing IS NOT NULL THEN
                DELETE FROM tenure.standbys WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM who;
            END IF;
            INSERT INTO tenure.leases (cluster, name, token, member, label, predecessor, changed_at)
            VALUES (c, n, base + nextval('tenure.numbers'), who, claim.label, l.label, tenure.now())
            RETURNING token INTO granted;
            RETURN '{"granted":' || granted || '}';
        END IF;
        standing := coalesce(standing, tenure.standing(c, n, l, who));
    ELSIF NOT wait AND standing #> '{behind,age}' <= standing #> '{behind,profile,config,duration}' THEN
        DELETE FROM tenure.standbys WHERE name = n AND cluster = c AND member IS NOT DISTINCT FROM who;
        RETURN '{"busy":' || (standing->>'behind') || '}';
    END IF;
    INSERT INTO tenure.standbys VALUES (c, n, who, nextval('tenure.numbers')) ON CONFLICT DO NOTHING;
    RETURN '{"waiting":' || standing::text || '}';
END $$;

-- The outcomes of several claims. One statement grants those that nobody holds or awaits.
CREATE FUNCTION tenure.claim_all(
    c text, names text[], who text, label text, waits boolean[], jumps boolean[], base bigint, is_open boolean)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    now bigint := tenure.now();
    free text[];
    tokens bigint[];
BEGIN
    WITH granted AS (
        INSERT INTO tenure.leases (cluster, name, token, member, label, changed_at)
        SELECT c, it, base + nextval('tenure.numbers'), who, claim_all.label, now
        FROM unnest(names) it WHERE is_open AND it NOT IN (
            SELECT name FROM tenure.leases WHERE name = ANY (names) AND cluster = c
            UNION ALL SELECT name FROM tenure.standbys WHERE name = ANY (names) AND cluster = c)
        ON CONFLICT DO NOTHING
        RETURNING name, token)
    SELECT array_agg(name), array_agg(token) INTO free, tokens FROM granted;
    IF free = names THEN
        RETURN '{"granted":' || array_to_string(tokens, '},{"granted":') || '}';
    END IF;
    RETURN (
        SELECT string_agg(coalesce('{"granted":' || tokens[array_position(free, it)] || '}',
            tenure.claim(c, it, who, label, waits[at], jumps[at], base, is_open)), ',')
        FROM unnest(names) WITH ORDINALITY asked (it, at));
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
