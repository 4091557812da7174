tests:
  - name: the sample file
    steps:
      - send_file: silence.ndjson
      - expect:
          results:
            - {key: p2, start: 2026-03-02T08:05:00Z, empty: true}
            - {key: p2, start: 2026-03-02T08:10:00Z, empty: true}
