tests:
  - name: the sample file
    steps:
      - send_file: sectors.ndjson
      - expect:
          results:
            - {key: industry, end: 2026-03-02T10:00:00Z, value: {turnover: 1250}}
            - {key: energy, end: 2026-03-02T11:00:00Z, value: {turnover: 850}}
            - {key: industry, end: 2026-03-02T11:00:00Z, value: {turnover: 1800}}
