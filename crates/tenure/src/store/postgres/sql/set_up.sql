SET TRANSACTION ISOLATION LEVEL READ COMMITTED;

-- Makes the schema, or leaves it as it is.
DO $set_up$
DECLARE
    home oid;
BEGIN
    PERFORM pg_advisory_xact_lock(1952804469, -1);
    SELECT oid INTO home FROM pg_namespace WHERE nspname = 'tenure';
    IF EXISTS (SELECT FROM pg_proc WHERE pronamespace = home AND proname = 'format' AND pronargs = 0) THEN
        -- Locking a table makes this session read the catalogs again.
        PERFORM FROM pg_class LIMIT 1;
        RETURN;
    ELSIF EXISTS (
        SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = home AND deptype = 'n')
    THEN
        RAISE 'the schema "tenure" is not Tenure''s' USING ERRCODE = '{foreign}';
    ELSIF home IS NULL THEN
        CREATE SCHEMA tenure;
    END IF;
    EXECUTE $objects$
{objects}$objects$;
    REVOKE ALL ON ALL ROUTINES IN SCHEMA tenure FROM PUBLIC;
    -- The last four admit only those who may run tenure.call.
    GRANT EXECUTE ON ROUTINE tenure.format, tenure.fence,
        tenure.write, tenure.page, tenure.call_records, tenure.exchange TO PUBLIC;
END $set_up$
