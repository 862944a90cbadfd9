-- Tenure's ways in. They run with the rights of the schema's owner, so no role needs any on a table.

CREATE OR REPLACE FUNCTION tenure.format() RETURNS integer LANGUAGE sql AS 'SELECT 2';

CREATE OR REPLACE FUNCTION tenure.enter(format integer, is_fenced boolean) RETURNS void LANGUAGE plpgsql AS $$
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
    -- The fence has its own check of the history.
    IF is_fenced THEN
        RETURN;
    ELSIF NOT EXISTS (SELECT FROM tenure.unbroken) THEN
        PERFORM tenure.check_history();
    END IF;
END $$;

-- The tables are small and change fast, so a plan made for an empty one must still use its index.
CREATE OR REPLACE FUNCTION tenure.call(format integer, c text, request jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s'
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    who text := request->>'member';
BEGIN
    PERFORM tenure.enter(format, false);
    PERFORM set_config('tenure.calling', 'on', true);
    CASE request->>'verb'
    WHEN 'write' THEN
        RETURN tenure.write(c, request);
    WHEN 'renew' THEN
        RETURN tenure.renew(c, who, (request->'beat')::bigint);
    WHEN 'survey' THEN
        RETURN tenure.survey(c, who);
    WHEN 'end' THEN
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

-- The same for records. Whoever may run tenure.call may run this, so one grant covers both.
CREATE OR REPLACE FUNCTION tenure.call_records(
    format integer, c text, request jsonb, OUT answer text, INOUT sizes integer[], INOUT payload bytea)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    caller name := coalesce(nullif(current_setting('role'), 'none'), session_user);
    page record;
BEGIN
    IF NOT has_function_privilege(caller, 'tenure.call(integer, text, jsonb)'::regprocedure, 'EXECUTE') THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied for function call';
    END IF;
    PERFORM tenure.enter(format, request->'fence' <> 'null');
    IF request->>'verb' = 'scan' THEN
        page := tenure.page(c, request);
        answer := page.answer;
        sizes := page.sizes;
        payload := page.payload;
    ELSE
        answer := tenure.apply(c, request, sizes, payload);
        sizes := NULL;
        payload := NULL;
    END IF;
END $$;

-- Binary values need the extended protocol. There a statement cannot follow SET TRANSACTION in one
-- message, and its commit would wait for the client's next. A procedure can do both for itself.
CREATE OR REPLACE PROCEDURE tenure.exchange(
    format integer, c text, request text, INOUT sizes integer[], INOUT payload bytea, INOUT answer text)
LANGUAGE plpgsql AS $$
DECLARE
    result record;
BEGIN
    IF pg_catalog.current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    result := tenure.call_records(format, c, request::jsonb, sizes, payload);
    answer := result.answer;
    sizes := result.sizes;
    payload := result.payload;
    COMMIT;
END $$;

REVOKE ALL ON FUNCTION tenure.enter FROM PUBLIC;
