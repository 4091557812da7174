tests:
  - name: the sample file
    steps:
      - send_file: ohlc.ndjson
      - end: all
      - expect:
          results:
            - key: KELP
              start: 2026-03-02T14:30:00Z
              value: {open: 101.25, high: 101.85, low: 100.95, close: 101.4, volume: 271, vwap: 101.4622}
            - key: MOSS
              start: 2026-03-02T14:30:00Z
              value: {open: 17.52, high: 17.52, low: 17.49, close: 17.49, volume: 1550, vwap: 17.4958}
            - key: KELP
              start: 2026-03-02T14:31:00Z
              value: {open: 101.45, high: 101.6, low: 101.45, close: 101.6, volume: 43, vwap: 101.5651}
            - key: MOSS
              start: 2026-03-02T14:31:00Z
              value: {open: 17.55, high: 17.55, low: 17.55, close: 17.55, volume: 80, vwap: 17.55}
