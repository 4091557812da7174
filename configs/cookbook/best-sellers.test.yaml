tests:
  - name: the results that product-sales gives for its sample file
    steps:
      - send:
          - {key: filter, end: 2026-03-02T12:00:00Z, value: {units: 4}}
          - {key: kettle, end: 2026-03-02T12:00:00Z, value: {units: 2}}
          - {key: mug, end: 2026-03-02T12:00:00Z, value: {units: 5}}
          - {key: spoon, end: 2026-03-02T12:00:00Z, value: {units: 2}}
          - {key: tea, end: 2026-03-02T12:00:00Z, value: {units: 6}}
          - {key: spoon, end: 2026-03-02T13:00:00Z, value: {units: 6}}
          - {key: tea, end: 2026-03-02T13:00:00Z, value: {units: 1}}
      - end: all
      - expect:
          results:
            - {start: 2026-03-02T11:00:00Z, value: {best: [{sku: tea, units: 6}, {sku: mug, units: 5}, {sku: filter, units: 4}]}}
            - {start: 2026-03-02T12:00:00Z, value: {best: [{sku: spoon, units: 6}, {sku: tea, units: 1}]}}
