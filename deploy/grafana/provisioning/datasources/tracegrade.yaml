# Grafana fills in the variables from its environment. docs/how-to/deploy-with-grafana.md has the values for
# the embedded collector.
apiVersion: 1
datasources:
  - name: Tracegrade
    uid: tracegrade
    type: grafana-clickhouse-datasource
    isDefault: true
    jsonData:
      host: $TRACEGRADE_SQL_HOST
      port: $TRACEGRADE_SQL_PORT
      path: $TRACEGRADE_SQL_PATH
      protocol: http
      secure: false
      username: grafana
      defaultDatabase: tracegrade
      queryTimeout: "30"
      traces:
        defaultDatabase: tracegrade
        defaultTable: otel_traces
        otelEnabled: true
        otelVersion: latest
        durationUnit: nanoseconds
    secureJsonData:
      password: $TRACEGRADE_SQL_PASSWORD
