-- A granule of attributes is compressed as one block, so that the history which its calls resend is stored fewer times.
-- A read takes whole granules anyway. It applies only to the wide parts that merges write, so inserts are as before.
ALTER TABLE span_rows{{ local }} {{ on_cluster }}
    MODIFY COLUMN SpanAttributes MODIFY SETTING max_compress_block_size = 10485760;
