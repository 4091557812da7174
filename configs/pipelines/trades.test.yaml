# wasmark test configs/pipelines/trades.yaml
tests:
  - name: windows wait for the slower venue
    steps:
      - send:
          - {traded_at: 2026-03-02T14:30:10Z, venue: east, symbol: KELP, price: 101, quantity: 5}
          - {traded_at: 2026-03-02T14:35:00Z, venue: east, symbol: KELP, price: 110, quantity: 1}
      - expect: {watermark: none}
      - send:
          - {traded_at: 2026-03-02T14:30:05Z, venue: west, symbol: KELP, price: 99, quantity: 7}
          - {traded_at: 2026-03-02T14:30:32Z, venue: west, symbol: KELP, price: 100, quantity: 2}
      - expect:
          results:
            - start: 2026-03-02T14:29:30Z
              end: 2026-03-02T14:30:30Z
              value: {open: 99, high: 101, low: 99, close: 101, volume: 12}

  - name: no trade of the sample is late
    steps:
      - send_file: trades.csv
      - end: all
      - expect: {results: 8}
