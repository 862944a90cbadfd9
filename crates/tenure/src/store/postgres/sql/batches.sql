-- A member's batch of claims and releases. It is the commonest call, so it has a way in of its own, with
-- the settings of tenure.call and with typed arguments, since taking JSON apart would cost a sixth more.

-- What is on its way to the disk can be lost only with the history, after which nothing is granted for a
-- lease and every member compares its stakes with the store's. So a commit that only lets go, or gets
-- in line, need not wait. A grant that follows from it does wait, and for both.
CREATE FUNCTION tenure.commit_without_waiting() RETURNS text LANGUAGE sql AS
$$ SELECT set_config('synchronous_commit', 'off', true) $$;

CREATE FUNCTION tenure.publish(c text, who text, publications jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    item jsonb;
BEGIN
    FOR item IN SELECT jsonb_array_elements(publications) LOOP
        UPDATE tenure.leases SET value = item->>'value'
        WHERE name = item->>'name' AND cluster = c AND token = (item->'token')::bigint
            AND member IS NOT DISTINCT FROM who;
    END LOOP;
END $$;

-- An empty list is NULL, and so is "rare" unless the batch opens, publishes or audits. The answer is JSON.
CREATE FUNCTION tenure.write(
    format integer, c text, who text, after bigint, number bigint, floor bigint, affirming bigint,
    released text[], claimed text[], waits boolean[], jumps boolean[], rare jsonb)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s'
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    ignored text := tenure.admit(format, false);
    me record;
    outcomes text;
    stakes text;
BEGIN
    -- Names first, so that the member's heartbeat does not wait while this waits for other members.
    ignored := tenure.lock_names(c, released || claimed);
    ignored := set_config('tenure.calling', 'on', true);
    UPDATE tenure.members m SET seq = number FROM tenure.store s LEFT JOIN tenure.clusters k ON k.cluster = c
    WHERE m.cluster = c AND id = who AND seq BETWEEN after AND number
    RETURNING label, m.epoch AS affirmed, base, s.epoch, k.open_epoch IS NOT DISTINCT FROM s.epoch AS open, longest
    INTO me;
    IF NOT FOUND THEN
        PERFORM FROM tenure.members WHERE cluster = c AND id = who;
        RETURN CASE WHEN FOUND THEN jsonb_build_object('out_of_step', tenure.history(c)) ELSE '"gone"' END;
    ELSIF (rare->>'open')::bigint = me.epoch THEN
        INSERT INTO tenure.clusters AS old
        SELECT c, me.epoch, tenure.now(), duration, tenure.now() FROM tenure.members WHERE cluster = c AND id = who
        ON CONFLICT (cluster) DO UPDATE SET open_epoch = excluded.open_epoch, opened_at = excluded.opened_at
        WHERE old.open_epoch <> excluded.open_epoch;
        SELECT true, longest INTO me.open, me.longest FROM tenure.clusters WHERE cluster = c;
    END IF;
    IF cardinality(released) = 1 THEN
        DELETE FROM tenure.leases WHERE ctid = (
            SELECT ctid FROM tenure.leases WHERE name = released[1] AND cluster = c AND member IS NOT DISTINCT FROM who
                AND NOT EXISTS (SELECT FROM tenure.standbys WHERE name = released[1] AND cluster = c)
            FOR UPDATE SKIP LOCKED);
        IF NOT FOUND THEN
            ignored := tenure.release(c, released[1], who);
        END IF;
    ELSIF released IS NOT NULL THEN
        ignored := tenure.release_all(c, released, who);
    END IF;
    IF claimed IS NOT NULL THEN
        IF me.base + nextval('tenure.numbers') < greatest(floor, tenure.now() - 100000) THEN
            me.base := tenure.token_base(floor);
        END IF;
        IF cardinality(claimed) = 1 THEN
            outcomes := tenure.claim(c, claimed[1], who, me.label, waits[1], jumps[1], me.base, me.open);
        ELSE
            outcomes := tenure.claim_all(c, claimed, who, me.label, waits, jumps, me.base, me.open);
        END IF;
    END IF;
    IF rare IS NOT NULL OR me.affirmed <> me.epoch THEN
        PERFORM tenure.publish(c, who, rare->'publications');
        UPDATE tenure.members SET epoch = affirming WHERE cluster = c AND id = who AND affirming = me.epoch;
        SELECT string_agg(jsonb_build_array(name, token)::text, ',') INTO stakes
        FROM tenure.stakes(c, who) WHERE rare->'audit' = 'true';
    ELSIF outcomes IS NULL OR strpos(outcomes, '{"granted"') = 0 THEN
        ignored := tenure.commit_without_waiting();
    END IF;
    RETURN format('{"written":{"history":{"epoch":%s,"open":%s,"longest":%s},"outcomes":[%s],"stakes":[%s]}}',
        me.epoch, me.open::text, coalesce(me.longest, 0), outcomes, stakes);
END $$;
