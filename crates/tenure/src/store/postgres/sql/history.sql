-- Noticing that commits may have been lost. No single sign suffices:
--   a crash, a promotion or a base backup empties the unlogged table;
--   restoring a dump refreshes the materialized view, which draws a new value;
--   restoring only the data writes the row in another transaction than the one that it names.

CREATE MATERIALIZED VIEW tenure.birth AS SELECT gen_random_uuid() AS id;

CREATE UNLOGGED TABLE tenure.canary (birth uuid NOT NULL, written_by xid NOT NULL);
INSERT INTO tenure.canary SELECT id, pg_current_xact_id()::xid FROM tenure.birth;

CREATE FUNCTION tenure.check_history() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM tenure.store FOR UPDATE;
    IF NOT EXISTS (SELECT FROM tenure.unbroken) THEN
        PERFORM tenure.forget(NULL);
        DELETE FROM tenure.canary;
        INSERT INTO tenure.canary SELECT id, pg_current_xact_id()::xid FROM tenure.birth;
    END IF;
END $$;

-- A grant that is deleted by hand is one that the store forgot.
CREATE FUNCTION tenure.deleted_by_hand() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM tenure.forget(NULL);
    RETURN NULL;
END $$;

CREATE TRIGGER deleted_by_hand AFTER DELETE OR TRUNCATE ON tenure.leases
WHEN (current_setting('tenure.calling', true) IS DISTINCT FROM 'on')
EXECUTE FUNCTION tenure.deleted_by_hand();

CREATE TRIGGER deleted_by_hand AFTER DELETE OR TRUNCATE ON tenure.members
WHEN (current_setting('tenure.calling', true) IS DISTINCT FROM 'on')
EXECUTE FUNCTION tenure.deleted_by_hand();

CREATE FUNCTION tenure.history(c text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object(
            'epoch', s.epoch, 'open', coalesce(k.open_epoch = s.epoch, false), 'longest', coalesce(k.longest, 0))
        FROM tenure.store s LEFT JOIN tenure.clusters k ON k.cluster = c);
END $$;

-- Keeps the longest lease duration of the last day.
CREATE FUNCTION tenure.record_duration(c text, used bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    minute constant bigint := 60000000;
    now bigint := tenure.now();
    k tenure.clusters;
BEGIN
    SELECT * INTO k FROM tenure.clusters WHERE cluster = c;
    IF NOT FOUND THEN
        -- Once a store has lost history, a new cluster may be one that it forgot, so it pauses too.
        INSERT INTO tenure.clusters AS old VALUES (c, 0, 0, used, now)
        ON CONFLICT (cluster) DO UPDATE SET longest = greatest(old.longest, used);
    ELSIF tenure.age(k.longest_at) > 1440 * minute AND k.open_epoch = (SELECT epoch FROM tenure.store) THEN
        UPDATE tenure.clusters
        SET longest = greatest(used, (SELECT max(duration) FROM tenure.members WHERE cluster = c),
                CASE WHEN longest_at <> k.longest_at THEN longest END),
            longest_at = now
        WHERE cluster = c;
    ELSIF used > k.longest OR (used = k.longest AND tenure.age(k.longest_at) > 60 * minute) THEN
        UPDATE tenure.clusters SET longest = greatest(longest, used), longest_at = now WHERE cluster = c;
    END IF;
END $$;
