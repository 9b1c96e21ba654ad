"""The dashboards and alert rules as code. `make dashboards` writes the files that Grafana reads."""
