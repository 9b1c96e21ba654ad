-- The rights of the collector's ClickHouse user. Here the user and its database are both named tracegrade.
GRANT ALL ON tracegrade.* TO tracegrade;

-- For the Disk panel, when Grafana reads through the collector's /sql.
GRANT SELECT ON system.parts TO tracegrade;

-- For `delete` to say so when the disk is too full, instead of waiting. This needs system.parts too.
GRANT SELECT ON system.disks TO tracegrade;
GRANT SELECT ON system.mutations TO tracegrade;

-- Only where the server has table_engines_require_grant turned on.
GRANT TABLE ENGINE ON MergeTree TO tracegrade;
GRANT TABLE ENGINE ON ReplacingMergeTree TO tracegrade;
GRANT TABLE ENGINE ON Null TO tracegrade;
