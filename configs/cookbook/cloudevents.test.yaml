tests:
  - name: the sample file
    steps:
      - send_file: cloudevents.ndjson
      - end: all
      - expect:
          results:
            - {key: /tenants/acme, start: 2026-03-02T16:00:00Z, value: {captured: 170.04, refunded: 15}}
            - {key: /tenants/birch, start: 2026-03-02T16:00:00Z, value: {captured: 12.5, refunded: 0}}
            - {key: /tenants/birch, start: 2026-03-02T16:05:00Z, value: {captured: 0, refunded: 12.5}}
