tests:
  - name: the sample file
    steps:
      - {send_file: fleet.ndjson, arrival_field: received}
      - expect:
          results:
            - {key: t1, start: 2026-03-02T08:00:00Z, value: {km: 12}}
            - {key: t1, start: 2026-03-02T09:00:00Z, value: {km: 14}}
            - {key: t2, start: 2026-03-02T08:00:00Z, value: {km: 30}}
            - {key: t2, start: 2026-03-02T09:00:00Z, value: {km: 18}}
