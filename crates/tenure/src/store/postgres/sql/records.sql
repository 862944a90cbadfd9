-- Ordered keys, and atomic batches guarded by a lease's token.

CREATE TABLE tenure.records (
    cluster text COLLATE "C",
    key text COLLATE "C",
    value bytea NOT NULL,
    version bigint NOT NULL,
    PRIMARY KEY (cluster, key)
) WITH (vacuum_truncate = false);

CREATE FUNCTION tenure.scan(c text, request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    low text := request->>'from';
    high text := request->>'until';
    known bigint := request->'newer_than';
    rows refcursor;
    r tenure.records;
    page jsonb[] := '{}';
    bytes bigint := 0;
BEGIN
    IF (request->'reverse')::boolean THEN
        OPEN rows NO SCROLL FOR SELECT * FROM tenure.records
        WHERE cluster = c AND key >= low AND key < high AND version > known ORDER BY key DESC;
    ELSE
        OPEN rows NO SCROLL FOR SELECT * FROM tenure.records
        WHERE cluster = c AND key >= low AND key < high AND version > known ORDER BY key;
    END IF;
    FOR i IN 1..(request->'limit')::integer LOOP
        FETCH rows INTO r;
        EXIT WHEN NOT FOUND;
        page := array_append(page, jsonb_build_object(
            'key', r.key, 'value', replace(encode(r.value, 'base64'), chr(10), ''), 'version', r.version));
        bytes := bytes + length(r.value);
        EXIT WHEN bytes >= 4194304;
    END LOOP;
    CLOSE rows;
    RETURN jsonb_build_object('page', jsonb_build_object(
        'epoch', (SELECT epoch FROM tenure.store), 'now', tenure.now(), 'records', to_jsonb(page)));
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

-- Commits that could touch a common key take turns. These locks are not those of leases, so they
-- delay none.
CREATE FUNCTION tenure.lock_keys(c text, request jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A range could hold any key, so its deletion has the cluster's records to itself.
    IF EXISTS (
        SELECT FROM jsonb_array_elements(request->'writes') w WHERE w->>'until' <> (w->>'from') || chr(1))
    THEN
        PERFORM pg_advisory_xact_lock(1952804471, hashtext(c));
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock_shared(1952804471, hashtext(c));
    -- Without its last digits, an appended key has the lock of its prefix.
    PERFORM pg_advisory_xact_lock(1952804470, stripe) FROM (
        SELECT DISTINCT hashtext(c || rtrim(key, '0123456789')) & 255 AS stripe FROM (
            SELECT e->>0 FROM jsonb_array_elements(request->'expect') e
            UNION ALL SELECT coalesce(w->>'key', w->>'prefix', w->>'from')
            FROM jsonb_array_elements(request->'writes') w) keys (key)
        ORDER BY 1) stripes;
END $$;

CREATE FUNCTION tenure.commit(c text, request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    item jsonb;
    base bigint;
    written bigint;
BEGIN
    PERFORM tenure.lock_keys(c, request);
    IF request->'fence' <> 'null'
        AND tenure.hold_grant(c, request #>> '{fence,0}', (request #> '{fence,1}')::bigint) IS NULL
    THEN
        RETURN '"fenced"';
    END IF;
    IF request ? 'window' AND (
        (request #> '{window,epoch}')::bigint <> (SELECT epoch FROM tenure.store)
        OR tenure.now() < (request #> '{window,not_before}')::bigint)
    THEN
        RETURN '"conflict"';
    END IF;
    FOR item IN SELECT jsonb_array_elements(request->'expect') LOOP
        IF (SELECT version FROM tenure.records WHERE cluster = c AND key = item->>0)
            IS DISTINCT FROM (item->>1)::bigint
        THEN
            RETURN '"conflict"';
        END IF;
    END LOOP;
    base := tenure.token_base(0);
    written := base + nextval('tenure.numbers');
    FOR item IN SELECT jsonb_array_elements(request->'writes') LOOP
        CASE item->>'kind'
        WHEN 'put' THEN
            INSERT INTO tenure.records VALUES (c, item->>'key', decode(item->>'value', 'base64'), written)
            ON CONFLICT (cluster, key) DO UPDATE SET value = excluded.value, version = written;
        WHEN 'delete' THEN
            DELETE FROM tenure.records WHERE cluster = c AND key >= item->>'from' AND key < item->>'until';
        WHEN 'append' THEN
            PERFORM tenure.append(c, item->>'prefix', decode(item->>'value', 'base64'), (item->'keep')::bigint, base);
        END CASE;
    END LOOP;
    FOR item IN SELECT jsonb_array_elements(request->'wake') LOOP
        PERFORM pg_notify('tenure_' || member, '') FROM tenure.leases
        WHERE name = item #>> '{}' AND cluster = c AND member IS DISTINCT FROM NULL;
    END LOOP;
    RETURN jsonb_build_object('committed', written);
END $$;
