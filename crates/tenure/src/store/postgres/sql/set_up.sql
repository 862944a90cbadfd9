SET TRANSACTION ISOLATION LEVEL READ COMMITTED;

-- Makes the schema, upgrades an older one, or leaves it as it is.
DO $set_up$
DECLARE
    caller text := current_setting('role');
    home oid;
    format text;
BEGIN
    PERFORM pg_advisory_xact_lock(1952804469, -1);
    SELECT oid INTO home FROM pg_namespace WHERE nspname = 'tenure';
    IF EXISTS (SELECT FROM pg_proc WHERE pronamespace = home AND proname = 'format' AND pronargs = 0) THEN
        -- Locking a table makes this session read the catalogs again.
        PERFORM FROM pg_class LIMIT 1;
        EXECUTE 'SELECT tenure.format()' INTO format;
        IF format IS DISTINCT FROM '1' THEN
            RETURN;
        END IF;
        -- New functions must run with the same rights as the old, whoever upgrades.
        PERFORM set_config('role', pg_get_userbyid(proowner), true)
        FROM pg_proc WHERE pronamespace = home AND proname = 'call';
        -- Long enough to displace a vacuum, and too short to fail the calls that queue up behind.
        SET LOCAL lock_timeout = '1500ms';
        DROP FUNCTION tenure.scan, tenure.commit, tenure.write, tenure.claim;
    ELSIF EXISTS (
        SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = home AND deptype = 'n')
    THEN
        RAISE 'the schema "tenure" is not Tenure''s' USING ERRCODE = '{foreign}';
    ELSE
        IF home IS NULL THEN
            CREATE SCHEMA tenure;
        END IF;
        EXECUTE $objects$
{foundation}$objects$;
    END IF;
    EXECUTE $objects$
{current}$objects$;
    IF format IS NULL THEN
        REVOKE ALL ON ALL FUNCTIONS IN SCHEMA tenure FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION tenure.format, tenure.fence TO PUBLIC;
    END IF;
    GRANT EXECUTE ON ROUTINE tenure.write, tenure.page, tenure.call_records, tenure.exchange TO PUBLIC;
    PERFORM set_config('role', caller, true);
END $set_up$
