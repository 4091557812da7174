tests:
  - name: the sample file
    steps:
      - send_file: freezers.ndjson
      - end: all
      - expect:
          results:
            - {key: fz-1, start: 2026-03-02T08:00:00Z, value: {mean: -17, warmest: -14.6, failed: 0, battery: 87}}
            - {key: fz-2, start: 2026-03-02T08:00:00Z, value: {mean: -20, warmest: -19.7, failed: 1, battery: 40}}
            - {key: fz-1, start: 2026-03-02T08:15:00Z, value: {mean: -17.5, warmest: -16.9, failed: 0, battery: 87}}
            - {key: fz-2, start: 2026-03-02T08:15:00Z, value: {mean: -20.1, warmest: -19.9, failed: 0, battery: 40}}
