tests:
  - name: the sample file
    steps:
      - send_file: daily-users.ndjson
      - end: all
      - expect:
          results:
            - {key: ios, start: 2026-03-02T05:00:00Z, value: {users: 2, paying: 1, devices: 2}}
            - {key: web, start: 2026-03-02T05:00:00Z, value: {users: 3, paying: 2, devices: 5}}
            - {key: web, start: 2026-03-03T05:00:00Z, value: {users: 1, paying: 0, devices: 1}}
