apiVersion: 1
providers:
  - name: tracegrade
    orgId: 1
    folder: Tracegrade
    type: file
    options:
      path: /etc/grafana/dashboards
