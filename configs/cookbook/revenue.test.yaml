tests:
  - name: the sample file
    steps:
      - send_file: revenue.ndjson
      - end: all
      - expect:
          results:
            - {key: harbour, start: 2026-03-02T09:00:00Z, value: {sales: 3, revenue: 77.5, average: 25.83}}
            - {key: market, start: 2026-03-02T09:00:00Z, value: {sales: 2, revenue: 34.9, average: 17.45}}
            - {key: market, start: 2026-03-02T10:00:00Z, value: {sales: 1, revenue: 8.95, average: 8.95}}
