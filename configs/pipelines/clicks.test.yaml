# wasmark test configs/pipelines/clicks.yaml
tests:
  - name: a click of the next minute closes a user's window
    steps:
      - send:
          - {at: 2026-03-03T09:00:10Z, user: ann}
          - {at: 2026-03-03T09:00:50Z, user: ann}
      - expect: nothing
      - send: {at: 2026-03-03T09:01:06Z, user: ann}
      - expect:
          results:
            - {key: ann, end: 2026-03-03T09:01:00Z, value: {clicks: 2}}
