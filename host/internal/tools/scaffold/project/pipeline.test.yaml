# wasmark plugin build && wasmark test
tests:
  - name: a minute counts each user once
    steps:
      - send_file: sample.ndjson
      - expect:
          results:
            - {key: /, start: 2026-03-01T10:00:00Z, value: 2}
            - {key: /cart, start: 2026-03-01T10:00:00Z, value: 1}

  - name: a view without a user is rejected
    steps:
      - send: {at: 2026-03-01T10:00:00Z, page: /}
      - expect:
          rejected:
            - reason: user
