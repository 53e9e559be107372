groups:
  - name: tracedock
    rules:
      - alert: TracedockDown
        expr: up{job="tracedock"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses Prometheus's token"

      - alert: TracedockDatabaseDown
        expr: tracedock_database_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach its database"

      - alert: TracedockStorageFull
        expr: increase(tracedock_refusals_total{code="storage_full"}[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses data for lack of space; delete sessions or add space"

      - alert: TracedockDamagedData
        expr: increase(tracedock_refusals_total{code="damaged_data"}[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} read stored data that is damaged; its log says which"

      # Refused OTLP metrics and logs, and calls that send no data, are not in this count. GET /api/v1/rejections lists them.
      - alert: TracedockRejectsData
        expr: rate(tracedock_rejections_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps refusing uploads or pushes; GET /api/v1/rejections says whose and why"

      - alert: TracedockSlowCommits
        expr: histogram_quantile(0.99, rate(tracedock_commit_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Commits on {{ $labels.instance }} take over a second, which slows every sender"

      - alert: TracedockCommitBacklog
        expr: tracedock_commit_queue_depth > 1000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Data reaches {{ $labels.instance }} faster than its database takes it"

      - alert: TracedockIncompleteCaptures
        expr: >-
          sum(increase(tracedock_sessions_ended_total{state!="complete"}[1h]))
          > 5 + sum(increase(tracedock_sessions_ended_total[1h])) / 4
        labels: { severity: warning }
        annotations:
          summary: "Over a quarter of the last hour's sessions ended partial or empty; their diagnostics say why"
