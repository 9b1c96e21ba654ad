-- The rights of the collector's ClickHouse user with --cluster, in place of grants.sql. Give them on every node.
GRANT ALL ON tracegrade.* TO tracegrade;
GRANT CLUSTER ON *.* TO tracegrade;
GRANT SELECT ON system.clusters TO tracegrade;
GRANT TABLE ENGINE ON Distributed TO tracegrade;

-- For the Disk panel, when Grafana reads through the collector's /sql.
GRANT SELECT ON system.parts TO tracegrade;

-- For `delete` to say so when the disk is too full, instead of waiting. This needs system.parts too.
GRANT SELECT ON system.disks TO tracegrade;
GRANT SELECT ON system.mutations TO tracegrade;

-- Only where the server has table_engines_require_grant turned on.
GRANT TABLE ENGINE ON ReplicatedMergeTree TO tracegrade;
GRANT TABLE ENGINE ON ReplicatedReplacingMergeTree TO tracegrade;
GRANT TABLE ENGINE ON Null TO tracegrade;
