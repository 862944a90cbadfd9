-- Ordered keys, and atomic batches guarded by a lease's token. Values come beside the JSON, one
-- after another in "payload", with their lengths in "sizes".

-- Large values are written once and soon deleted: compressing them costs more than writing them,
-- and vacuum must keep up with them however large the backlog is.
ALTER TABLE tenure.records ALTER value SET STORAGE EXTERNAL, SET (
    autovacuum_vacuum_threshold = 1000, autovacuum_vacuum_scale_factor = 0.02,
    autovacuum_vacuum_cost_limit = 2000,
    toast.autovacuum_vacuum_threshold = 1000, toast.autovacuum_vacuum_scale_factor = 0.02,
    toast.autovacuum_vacuum_cost_limit = 2000, toast.vacuum_truncate = true);

-- The rows of tenure.page, all of one moment, or none after a sign of lost history. The last record
-- is the one with which they reach 4 MiB.
CREATE FUNCTION tenure.gather(c text, low text, high text, known bigint, descending boolean, most integer)
RETURNS TABLE (key text, version bigint, value bytea, now bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows refcursor;
    bytes bigint := 0;
BEGIN
    SELECT (SELECT epoch FROM tenure.store), tenure.now() INTO version, now FROM tenure.unbroken;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    RETURN NEXT;
    IF descending THEN
        OPEN rows NO SCROLL FOR SELECT r.key, r.version, r.value FROM tenure.records r
        WHERE cluster = c AND r.key >= low AND r.key < high AND r.version > known ORDER BY r.key DESC;
    ELSE
        OPEN rows NO SCROLL FOR SELECT r.key, r.version, r.value FROM tenure.records r
        WHERE cluster = c AND r.key >= low AND r.key < high AND r.version > known ORDER BY r.key;
    END IF;
    FOR i IN 1..most LOOP
        FETCH rows INTO key, version, value;
        EXIT WHEN NOT FOUND;
        RETURN NEXT;
        bytes := bytes + length(value);
        EXIT WHEN bytes >= 4194304;
    END LOOP;
    CLOSE rows;
END $$;

CREATE FUNCTION tenure.append(c text, prefix text, bytes bytea, keep bigint, base bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    first text := prefix || repeat('0', 16);
    last text;
    next bigint;
BEGIN
    SELECT key INTO last FROM tenure.records WHERE cluster = c AND key >= first AND key < prefix || ':'
    ORDER BY key DESC LIMIT 1;
    IF substr(last, length(prefix) + 1) !~ '^[0-9]{16}$' THEN
        RAISE 'the record ''%'' is not one that was appended', last USING ERRCODE = 'XX001';
    END IF;
    next := coalesce(substr(last, length(prefix) + 1)::bigint, 0) + 1;
    INSERT INTO tenure.records VALUES (c, prefix || lpad(next::text, 16, '0'), bytes, base + nextval('tenure.numbers'));
    IF next > keep THEN
        DELETE FROM tenure.records
        WHERE cluster = c AND key >= first AND key < prefix || lpad((next - keep + 1)::text, 16, '0');
    END IF;
END $$;

-- Commits that could touch a common key take turns. There are locks for the cluster, for folders
-- (the first two parts of a key) and for keys. A commit has to itself the narrowest that covers
-- what it touches, and shares the wider ones. None is a lease's, so they delay no lease.
CREATE FUNCTION tenure.lock_keys(c text, request jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    items jsonb := (request->'expect') || (request->'writes');
    item jsonb;
    key text;
    folder text;
    folders integer[] := '{}';
    whole_folders integer[] := '{}';
    keys integer[] := '{}';
BEGIN
    FOR i IN 0..jsonb_array_length(items) - 1 LOOP
        item := items->i;
        key := coalesce(item->>0, item->>'key', item->>'prefix', item->>'from');
        folder := split_part(key, '/', 1) || '/' || split_part(key, '/', 2) || '/';
        folders[i] := hashtext(c || folder) & 255;
        IF (item->>'until' = key || chr(1)) IS NOT FALSE THEN
            -- Without its last digits, an appended key has the lock of its prefix.
            keys[i] := hashtext(c || rtrim(key, '0123456789')) & 255;
        ELSIF starts_with(key, folder) AND starts_with(item->>'until', folder) THEN
            whole_folders := array_append(whole_folders, folders[i]);
        ELSE
            PERFORM pg_advisory_xact_lock(1952804471, hashtext(c));
            RETURN;
        END IF;
    END LOOP;
    -- In one order, so that two commits cannot deadlock.
    PERFORM CASE WHEN kind = 1952804470 OR (kind = 1952804472 AND stripe = ANY (whole_folders))
        THEN pg_advisory_xact_lock(kind, stripe) ELSE pg_advisory_xact_lock_shared(kind, stripe) END
    FROM (
        SELECT 1, 1952804471, hashtext(c)
        UNION SELECT 2, 1952804472, unnest(folders)
        UNION SELECT 3, 1952804470, unnest(keys)
        ORDER BY 1, 3) locks (level, kind, stripe);
END $$;

-- A request may name a folder that holds all its keys. Locking that whole is quicker than lock_keys.
CREATE FUNCTION tenure.apply(c text, request jsonb, sizes integer[], payload bytea) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    expectations jsonb := request->'expect';
    writes jsonb := request->'writes';
    item jsonb;
    base bigint;
    written bigint;
    start integer := 1;
    ignored text;
BEGIN
    IF request ? 'folder' THEN
        ignored := pg_advisory_xact_lock_shared(1952804471, hashtext(c));
        ignored := pg_advisory_xact_lock(1952804472, hashtext(c || (request->>'folder')) & 255);
    ELSE
        PERFORM tenure.lock_keys(c, request);
    END IF;
    IF request->'fence' <> 'null'
        AND tenure.hold_grant(c, request #>> '{fence,0}', (request #> '{fence,1}')::bigint) IS NULL
    THEN
        RETURN '"fenced"';
    END IF;
    IF request ? 'window' THEN
        IF (request #> '{window,epoch}')::bigint <> (SELECT epoch FROM tenure.store)
            OR tenure.now() < (request #> '{window,not_before}')::bigint
        THEN
            RETURN '"conflict"';
        END IF;
    END IF;
    FOR i IN 0..jsonb_array_length(expectations) - 1 LOOP
        item := expectations->i;
        SELECT version INTO written FROM tenure.records WHERE cluster = c AND key = item->>0;
        IF written IS DISTINCT FROM (item->>1)::bigint THEN
            RETURN '"conflict"';
        END IF;
    END LOOP;
    -- Under an old snapshot each change of the base slows every call, so it may lag by a second.
    SELECT s.base, s.base + nextval('tenure.numbers') INTO base, written FROM tenure.store s;
    IF written IS NULL OR written < tenure.now() - 1000000 THEN
        base := tenure.token_base(0);
        written := base + nextval('tenure.numbers');
    END IF;
    FOR i IN 1..jsonb_array_length(writes) LOOP
        item := writes->(i - 1);
        CASE item->>'kind'
        WHEN 'put' THEN
            INSERT INTO tenure.records VALUES (c, item->>'key', substr(payload, start, sizes[i]), written)
            ON CONFLICT (cluster, key) DO UPDATE SET value = excluded.value, version = written;
        WHEN 'delete' THEN
            DELETE FROM tenure.records WHERE cluster = c AND key >= item->>'from' AND key < item->>'until';
        WHEN 'append' THEN
            PERFORM tenure.append(c, item->>'prefix', substr(payload, start, sizes[i]), (item->'keep')::bigint, base);
        END CASE;
        start := start + sizes[i];
    END LOOP;
    FOR i IN 0..jsonb_array_length(request->'wake') - 1 LOOP
        PERFORM pg_notify('tenure_' || member, '') FROM tenure.leases
        WHERE name = request->'wake'->>i AND cluster = c AND member IS DISTINCT FROM NULL;
    END LOOP;
    RETURN '{"committed":' || written || '}';
END $$;
