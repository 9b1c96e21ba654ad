<!-- Grafana's user can read Tracegrade's tables and nothing else. -->
<clickhouse>
  <profiles>
    <grafana>
      <readonly>1</readonly>
      <max_execution_time>60</max_execution_time>
      <max_memory_usage>4000000000</max_memory_usage>
      <!-- On a cluster the dashboards' subqueries need these, whatever the server's default profile says. -->
      <allow_experimental_analyzer>1</allow_experimental_analyzer>
      <distributed_product_mode>global</distributed_product_mode>
      <constraints>
        <!-- The plugin sets this on every query. -->
        <max_execution_time>
          <changeable_in_readonly/>
          <min>1</min>
          <max>120</max>
        </max_execution_time>
      </constraints>
    </grafana>
  </profiles>
  <users>
    <grafana>
      <password from_env="CLICKHOUSE_GRAFANA_PASSWORD"/>
      <profile>grafana</profile>
      <networks>
        <ip>::/0</ip>
      </networks>
      <grants>
        <query>GRANT SELECT, SHOW ON tracegrade.*</query>
        <!-- The named tokens and the audit log are for administrators. The _local tables exist on a cluster. -->
        <query>REVOKE SELECT ON tracegrade.access_tokens</query>
        <query>REVOKE SELECT ON tracegrade.access_tokens_local</query>
        <query>REVOKE SELECT ON tracegrade.audit_log</query>
        <query>REVOKE SELECT ON tracegrade.audit_log_local</query>
        <!-- For the Disk panel. It shows only the parts of tables that this user can see. -->
        <query>GRANT SELECT ON system.parts</query>
      </grants>
    </grafana>
  </users>
</clickhouse>
