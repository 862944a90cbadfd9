-- Whether the epoch still stands, and starting a new one.

-- It has a row while there is no sign of lost history.
CREATE VIEW tenure.unbroken AS
SELECT FROM tenure.canary WHERE written_by = xmin AND birth = (SELECT id FROM tenure.birth);

CREATE FUNCTION tenure.forget(known bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    number bigint := nextval('tenure.numbers');
    -- Read once, or the epoch would be ahead of the next tokens.
    now bigint := tenure.now();
BEGIN
    UPDATE tenure.store
    SET base = greatest(base + number, now, epoch + 1, known + 1) - number,
        epoch = greatest(base + number, now, epoch + 1, known + 1)
    WHERE known IS NULL OR epoch <= known;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM pg_notify('tenure_' || id, '') FROM tenure.members WHERE id ~ '^[0-9a-f]{32}$';
    RETURN true;
END $$;
