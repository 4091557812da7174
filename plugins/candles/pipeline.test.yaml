tests:
  - name: trades in JSON and in Protobuf share a candle
    steps:
      - send_file: sample.ndjson
      - expect:
          results:
            - {key: ACME, start: 2026-03-01T10:00:00Z, value: {open: 10, high: 12.5, low: 9.5, close: 11, volume: 5.3, trades: 4}}
            - {key: BOLT, start: 2026-03-01T10:00:00Z, value: {open: 52.5, close: 52.5, volume: 3}}
            - {key: BOLT, start: 2026-03-01T10:01:00Z}
      - advance: 1m
      - expect: {results: [{key: BOLT, value: {close: 53.5}}]}
