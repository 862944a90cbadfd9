-- The outbox. Its rules for names, headers and sizes are those of the tenure-queue crate.

CREATE FUNCTION tenure.header_fault(name text, value jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF starts_with(name, 'tenure-') OR name IN (
        '', 'destination', 'content-length', 'receipt', 'transaction', 'message-id', 'subscription', 'ack',
        'timestamp', 'redelivered', 'persistent', 'priority', 'expires', 'delay', 'browser', 'transformation',
        'original-destination', 'original-subscription', 'original-message-id', 'dead-reason',
        'JMSXGroupID', 'JMSXDeliveryCount', '_AMQ_DUPL_ID', '_AMQ_SCHED_DELIVERY', '_AMQ_LVQ_NAME',
        'AMQ_SCHEDULED_DELAY', 'AMQ_SCHEDULED_CRON', 'AMQ_SCHEDULED_PERIOD', 'AMQ_SCHEDULED_REPEAT',
        'AMQ_SCHEDULED_TIME')
    THEN
        RETURN format('the header name %s is reserved', to_json(name));
    ELSIF jsonb_typeof(value) IN ('object', 'array') THEN
        RETURN format('the header %s must be a string, a number or a boolean', to_json(name));
    END IF;
    RETURN NULL;
END $$;

-- Sends a message if the caller's transaction commits. It adds one record under a key of its own,
-- which the group's owner moves to the queue. It locks and reads nothing that another enqueuer or
-- the owner waits for or conflicts with.
CREATE FUNCTION tenure.enqueue(
    queue text, body anycompatible,
    priority integer DEFAULT NULL, delay interval DEFAULT NULL, ttl interval DEFAULT NULL,
    key text DEFAULT NULL, duplicate_id text DEFAULT NULL, headers jsonb DEFAULT NULL,
    cluster text DEFAULT 'default') RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off SET standard_conforming_strings = on
AS $$
DECLARE
    c text COLLATE "C" := cluster;
    target text COLLATE "C" := queue;
    kind text := coalesce(substring(target FROM '^/(?:queue|topic)/'), '');
    bare text COLLATE "C" := split_part(substr(target, length(kind) + 1), '@', 1);
    queue_group text COLLATE "C" := coalesce(substring(target FROM '@(.*)$'), 'default');
    texts jsonb := '{}';
    header_bytes bigint := 0;
    header record;
    bytes bytea;
    fault text;
    number bigint;
BEGIN
    IF jsonb_typeof(headers) = 'object' THEN
        FOR header IN SELECT * FROM jsonb_each(headers) h (name, value) WHERE value <> 'null' LOOP
            fault := coalesce(fault, tenure.header_fault(header.name, header.value));
            header_bytes := header_bytes + 4 + octet_length(header.name) + octet_length(header.value #>> '{}');
        END LOOP;
        SELECT coalesce(jsonb_object_agg(name, value), '{}') INTO texts
        FROM jsonb_each_text(headers) h (name, value) WHERE value IS NOT NULL;
    ELSIF headers <> 'null' THEN
        fault := 'headers are a JSON object';
    END IF;
    -- COALESCE turns a domain into its base type.
    IF pg_typeof(coalesce(body, NULL)) = 'bytea'::regtype THEN
        bytes := body;
    ELSE
        bytes := convert_to(format('%s', body), 'UTF8');
        texts := texts || '{"tenure-text": ""}';
        header_bytes := header_bytes + 4 + length('tenure-text');
    END IF;
    fault := CASE
        WHEN num_nulls(queue, body, cluster) > 0 THEN 'the queue, the body and the cluster cannot be NULL'
        WHEN octet_length(c) NOT BETWEEN 1 AND 512 THEN 'a cluster''s name is 1 to 512 bytes'
        WHEN target ~ '^/(remote-)?temp-(queue|topic)/' THEN 'the outbox cannot send to a temporary queue'
        WHEN queue_group !~ '^[A-Za-z0-9_-]{1,64}$' THEN
            'a group, which follows the ''@'' in a name, is 1 to 64 letters, digits, ''-'' and ''_'''
        WHEN bare ~ '[*>,]' THEN
            'wildcards and lists of destinations are not supported: a name has no ''*'', ''>'' or '','''
        WHEN bare = '' OR octet_length(regexp_replace(bare, '[.]dead$', '')) > 255
            OR bare ~ '[\u0001-\u001f\u007f-\u009f]'
            OR (left(bare, 1) || right(bare, 1)) ~ '[ \u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]'
        THEN 'a name is 1 to 255 bytes, with no control character or surrounding space'
        WHEN length(bytes) > 4194304 THEN 'a message''s body is at most 4 MiB'
        WHEN header_bytes > 65536 THEN 'a message''s headers are at most 64 KiB'
        WHEN priority NOT BETWEEN 0 AND 9 THEN 'a priority is from 0 to 9'
        WHEN octet_length(key) > 255 THEN 'a message group key is at most 255 bytes'
        WHEN octet_length(duplicate_id) NOT BETWEEN 1 AND 255 THEN 'a duplicate id is 1 to 255 bytes'
        WHEN extract(epoch FROM delay) NOT BETWEEN 0 AND 3155760000 THEN 'a delay is from zero to 100 years'
        WHEN extract(epoch FROM ttl) NOT BETWEEN 0.001 AND 3155760000 THEN 'a ttl is from 1 ms to 100 years'
        ELSE fault END;
    IF fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'tenure: ' || fault;
    END IF;
    number := nextval('tenure.numbers');
    INSERT INTO tenure.records VALUES (
        c, 'queues/' || queue_group || '/o/' || lpad(number::text, 20, '0'),
        convert_to(jsonb_strip_nulls(jsonb_build_object(
            'destination', CASE kind WHEN '' THEN '/queue/' ELSE '' END || target,
            'priority', priority, 'key', key, 'duplicate_id', duplicate_id, 'headers', texts,
            'delay', ceil(extract(epoch FROM delay) * 1000)::bigint,
            'expires', tenure.now() / 1000 + ceil(extract(epoch FROM ttl) * 1000)::bigint))::text || chr(10),
            'UTF8') || bytes,
        (SELECT base FROM tenure.store) + number);
    -- Transactions that notify commit one at a time, so of those that overlap only one does. They
    -- also cannot be prepared. The owner's polling finds what no notification announced.
    IF current_setting('max_prepared_transactions') = '0'
        AND pg_try_advisory_xact_lock(1952804473, hashtext(c || '/' || queue_group))
    THEN
        PERFORM pg_notify('tenure_' || l.member, '') FROM tenure.leases l
        WHERE l.name = 'tenure/queues/group/' || queue_group AND l.cluster = c AND l.member IS DISTINCT FROM NULL;
    END IF;
END $$;
