apiVersion: 1

datasources:
  - name: Tracedock
    uid: tracedock
    type: grafana-pyroscope-datasource
    access: proxy
    url: http://tracedock:8470
    jsonData:
      # A step should hold a whole number of pushes. Node's SDK sends one a minute, and the others six.
      minStep: 60s
      httpHeaderName1: Authorization
    secureJsonData:
      httpHeaderValue1: Bearer $TRACEDOCK_TOKEN

  - name: Tracedock SQL
    uid: tracedock-sql
    type: grafana-postgresql-datasource
    access: proxy
    url: tracedock:8471
    user: grafana
    jsonData:
      database: tracedock
      # Like the HTTP above, it stays on Compose's own network. With --tls-cert, use verify-full.
      sslmode: disable
      postgresVersion: 1500
    secureJsonData:
      password: $TRACEDOCK_TOKEN

  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      timeInterval: 15s
