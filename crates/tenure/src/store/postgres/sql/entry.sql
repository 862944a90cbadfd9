-- Tenure's ways in. They run with the rights of the schema's owner, so no role needs any on a table.

CREATE FUNCTION tenure.format() RETURNS integer LANGUAGE sql AS 'SELECT 2';

-- Checks the server, and the history too unless the caller has that checked elsewhere.
CREATE FUNCTION tenure.enter(format integer, is_checked boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF format <> tenure.format() THEN
        RAISE '%', tenure.format() USING ERRCODE = 'TN002';
    END IF;
    -- Reads would go on succeeding on a server that is no longer the writer.
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'the database is read-only';
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    IF is_checked THEN
        RETURN;
    END IF;
    PERFORM FROM tenure.unbroken;
    IF NOT FOUND THEN
        PERFORM tenure.check_history();
    END IF;
END $$;

-- The tables are small and change fast, so a plan made for an empty one must still use its index.
-- A bitmap scan would visit the same dead rows in every call, where a plain one marks them.
CREATE FUNCTION tenure.call(format integer, c text, request jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s'
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    who text := request->>'member';
    ignored text;
BEGIN
    ignored := tenure.enter(format, false);
    ignored := set_config('tenure.calling', 'on', true);
    CASE request->>'verb'
    WHEN 'renew' THEN
        RETURN tenure.renew(c, who, (request->'beat')::bigint);
    WHEN 'survey' THEN
        RETURN tenure.survey(c, who);
    WHEN 'end' THEN
        ignored := tenure.commit_without_waiting();
        RETURN jsonb_build_object('done', tenure.end_member(c, who, (request->>'beat')::bigint));
    WHEN 'join' THEN
        RETURN tenure.join(c, request->'profile', (request->'number')::bigint);
    WHEN 'read' THEN
        RETURN jsonb_build_object('leases', tenure.read(c, ARRAY[request->>'name']));
    WHEN 'list' THEN
        RETURN jsonb_build_object('leases', tenure.list(c, coalesce(request->>'after', ''), request->>'until'));
    WHEN 'rehearse' THEN
        RETURN tenure.rehearse();
    WHEN 'sweep' THEN
        RETURN jsonb_build_object('overdue', tenure.sweep(c));
    WHEN 'discard' THEN
        DELETE FROM tenure.clusters WHERE cluster = c AND NOT EXISTS (SELECT FROM tenure.members WHERE cluster = c);
        RETURN jsonb_build_object('done', FOUND);
    WHEN 'forget' THEN
        RETURN jsonb_build_object('done', tenure.forget((request->>'known')::bigint));
    WHEN 'ask' THEN
        RETURN jsonb_build_object('done',
            tenure.ask(c, request->>'name', (request->'token')::bigint, request->>'successor'));
    WHEN 'turn' THEN
        -- A thousand years keeps the arithmetic in range.
        RETURN jsonb_build_object('done', tenure.take_turn(
            c, request->>'name', least((request->'period')::bigint, 31557600000000000), request->>'caller'));
    END CASE;
END $$;

-- Whoever may run tenure.call may use the other ways in too, so one grant covers all.
CREATE FUNCTION tenure.admit(format integer, is_checked boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ignored text;
BEGIN
    IF NOT has_function_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user),
        'tenure.call(integer, text, jsonb)'::regprocedure, 'EXECUTE')
    THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied for function call';
    END IF;
    ignored := tenure.enter(format, is_checked);
END $$;

-- A scan: one row without a key, for the epoch and the time, and then the records. As rows, large
-- values go from the table to the socket, where one result for all would be copied ten times.
-- No row at all asks for the same again under READ COMMITTED. So a transaction that has written
-- never waits for a client to read a page, and a scan never makes another fail to serialize.
CREATE FUNCTION tenure.page(
    format integer, c text, low text, high text, known bigint, descending boolean, most integer)
RETURNS TABLE (key text, version bigint, value bytea, now bigint) LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s'
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    ignored text;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RETURN;
    END IF;
    ignored := tenure.admit(format, true);
    RETURN QUERY SELECT * FROM tenure.gather(c, low, high, known, descending, most);
    IF NOT FOUND THEN
        PERFORM tenure.check_history();
    END IF;
END $$;

CREATE FUNCTION tenure.call_records(format integer, c text, request jsonb, sizes integer[], payload bytea)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s'
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    -- The fence has its own check of the history.
    ignored text := tenure.admit(format, request->'fence' <> 'null');
BEGIN
    RETURN tenure.apply(c, request, sizes, payload);
END $$;

-- Binary values need the extended protocol. There a statement cannot follow SET TRANSACTION in one
-- message, and its commit would wait for the client's next. A procedure can do both for itself.
CREATE PROCEDURE tenure.exchange(
    format integer, c text, request text, sizes integer[], payload bytea, INOUT answer text)
LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    answer := tenure.call_records(format, c, request::jsonb, sizes, payload);
    COMMIT;
END $$;
