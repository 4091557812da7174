# wasmark test configs/pipelines/sessions.yaml
tests:
  - name: a heartbeat ends a visit, and is no part of it
    steps:
      - send:
          - {at: 2026-03-03T09:00:00Z, visitor: v-1, event: view, page: /}
          - {at: 2026-03-03T09:10:00Z, visitor: v-1, event: view, page: /docs}
          - {at: 2026-03-03T09:41:00Z, visitor: v-1, event: heartbeat}
      - expect: nothing
      - send: {at: 2026-03-03T09:41:01Z, visitor: v-1, event: heartbeat}
      - expect:
          results:
            - {key: v-1, end: 2026-03-03T09:40:00Z, value: {views: 2, landing: /, exit: /docs}}

  - name: a late view bridges two visits
    steps:
      - send_file: sessions.ndjson
      - expect:
          results:
            - {key: v-17, value: {views: 2}}
            - {key: v-42, value: {views: 1}}
            - {key: v-17, value: {views: 1}}
            - key: v-17
              timing: late
              value: {views: 4, landing: /, exit: /signup}
              replaces:
                - {start: 2026-03-03T09:00:00Z, end: 2026-03-03T09:34:00Z}
                - {start: 2026-03-03T09:50:00Z, end: 2026-03-03T10:20:00Z}
