tests:
  - name: the sample file
    steps:
      - send_file: product-sales.ndjson
      - end: all
      - expect:
          results:
            - {key: filter, start: 2026-03-02T11:00:00Z, value: {units: 4}}
            - {key: kettle, start: 2026-03-02T11:00:00Z, value: {units: 2}}
            - {key: mug, start: 2026-03-02T11:00:00Z, value: {units: 5}}
            - {key: spoon, start: 2026-03-02T11:00:00Z, value: {units: 2}}
            - {key: tea, start: 2026-03-02T11:00:00Z, value: {units: 6}}
            - {key: spoon, start: 2026-03-02T12:00:00Z, value: {units: 6}}
            - {key: tea, start: 2026-03-02T12:00:00Z, value: {units: 1}}
