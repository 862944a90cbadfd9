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
