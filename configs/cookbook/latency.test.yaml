tests:
  - name: the sample file
    steps:
      - send_file: latency.ndjson
      - end: all
      - expect:
          results:
            - {key: orders, start: 2026-03-02T12:00:00Z, value: {requests: 7, p50_ms: 34, p99_ms: 2830.96, error_rate: 0.1429}}
            - {key: search, start: 2026-03-02T12:00:00Z, value: {requests: 3, p50_ms: 97, p99_ms: 111.7, error_rate: 0}}
            - {key: search, start: 2026-03-02T12:01:00Z, value: {requests: 2, p50_ms: 251, p99_ms: 408.78, error_rate: 0.5}}
