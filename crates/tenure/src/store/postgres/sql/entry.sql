-- The two ways in. Both run with the rights of the schema's owner, so no role needs any on a table.

-- The tables are small and change fast, so a plan made for an empty one must still use its index.
CREATE FUNCTION tenure.call(format integer, c text, request jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s'
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    who text := request->>'member';
BEGIN
    IF format <> tenure.format() THEN
        RAISE '%', tenure.format() USING ERRCODE = 'TN002';
    END IF;
    -- Reads would go on succeeding on a server that is no longer the writer.
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'the database is read-only';
    END IF;
    PERFORM set_config('tenure.calling', 'on', true);
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    IF NOT EXISTS (SELECT FROM tenure.unbroken) THEN
        PERFORM tenure.check_history();
    END IF;
    CASE request->>'verb'
    WHEN 'write' THEN
        RETURN tenure.write(c, request);
    WHEN 'renew' THEN
        RETURN tenure.renew(c, who, (request->'beat')::bigint);
    WHEN 'survey' THEN
        RETURN tenure.survey(c, who);
    WHEN 'scan' THEN
        RETURN tenure.scan(c, request);
    WHEN 'commit' THEN
        RETURN tenure.commit(c, request);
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

-- Fails unless "token" is the standing grant of "name", and then holds off the next grant until the
-- transaction ends.
CREATE FUNCTION tenure.fence(name text, token bigint, cluster text DEFAULT 'default') RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    lease_time interval;
    idle_limit interval := current_setting('idle_in_transaction_session_timeout');
BEGIN
    lease_time := tenure.hold_grant(cluster, name, token) / 1000 * interval '1 ms';
    IF lease_time IS NULL THEN
        RAISE 'tenure: token % of lease % is stale', token, to_json(name) USING ERRCODE = 'TN001';
    END IF;
    -- A frozen client must not hold off the takeover for ever.
    IF idle_limit = '0' OR idle_limit > lease_time THEN
        PERFORM set_config('idle_in_transaction_session_timeout',
            (extract(epoch FROM lease_time) * 1000)::bigint::text, true);
    END IF;
END $$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA tenure FROM PUBLIC;
GRANT EXECUTE ON FUNCTION tenure.format, tenure.fence TO PUBLIC;
