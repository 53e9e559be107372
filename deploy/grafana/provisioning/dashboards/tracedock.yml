apiVersion: 1

providers:
  - name: Tracedock
    folder: Tracedock
    type: file
    options:
      path: /etc/grafana/dashboards
