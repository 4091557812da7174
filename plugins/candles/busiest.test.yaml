tests:
  - name: the quietest of eleven symbols is left out
    steps:
      - send:
          - {key: A, end: 2026-03-01T10:01:00Z, value: {trades: 3}}
          - {key: B, end: 2026-03-01T10:01:00Z, value: {trades: 9}}
          - {key: C, end: 2026-03-01T10:01:00Z, value: {trades: 1}}
          - {key: D, end: 2026-03-01T10:01:00Z, value: {trades: 12}}
          - {key: E, end: 2026-03-01T10:01:00Z, value: {trades: 7}}
          - {key: F, end: 2026-03-01T10:01:00Z, value: {trades: 5}}
          - {key: G, end: 2026-03-01T10:01:00Z, value: {trades: 11}}
          - {key: H, end: 2026-03-01T10:01:00Z, value: {trades: 2}}
          - {key: I, end: 2026-03-01T10:01:00Z, value: {trades: 8}}
          - {key: J, end: 2026-03-01T10:01:00Z, value: {trades: 6}}
          - {key: K, end: 2026-03-01T10:01:00Z, value: {trades: 10}}
      - expect: nothing
      - send_watermark: 2026-03-01T10:01:00Z
      - expect:
          results:
            - value:
                symbols: [{key: D}, {key: G}, {key: K}, {key: B}, {key: I}, {key: E}, {key: J}, {key: F}, {key: A}, {key: H}]
