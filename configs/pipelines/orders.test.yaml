# wasmark test configs/pipelines/orders.yaml
tests:
  - name: a window waits 30 seconds for orders that are out of order
    steps:
      - send:
          - {shop: harbour, created_at: 2026-03-01T10:01:00Z, amount: 20}
          - {shop: harbour, created_at: 2026-03-01T10:05:29Z, amount: 1}
          - {shop: harbour, created_at: 2026-03-01T10:04:59Z, amount: 4.5}
      - expect: nothing
      - send: {shop: market, created_at: 2026-03-01T10:05:30Z, amount: 1}
      - expect:
          watermark: 2026-03-01T10:05:00Z
          results:
            - {key: harbour, start: 2026-03-01T10:00:00Z, timing: on_time, value: {orders: 2, revenue: 24.5}}

  - name: a delayed order corrects the result for two minutes, and is late after that
    steps:
      - send:
          - {shop: harbour, created_at: 2026-03-01T10:01:00Z, amount: 20}
          - {shop: harbour, created_at: 2026-03-01T10:07:29Z, amount: 1}
          - {shop: harbour, created_at: 2026-03-01T10:02:00Z, amount: 5}
      - expect:
          results:
            - {timing: on_time, revision: 0, value: {revenue: 20}}
            - {timing: late, revision: 1, value: {revenue: 25}}
      - send:
          - {shop: harbour, created_at: 2026-03-01T10:07:30Z, amount: 1}
          - {id: 7, shop: harbour, created_at: 2026-03-01T10:03:00Z, amount: 9}
      - expect:
          late:
            - {payload: {id: 7}, watermark: 2026-03-01T10:07:00Z}

  - name: a till with a wrong clock is rejected, and moves nothing
    steps:
      - send: {shop: market, created_at: 2026-03-02T10:00:00Z, amount: 8}
        arrival: 2026-03-01T10:00:00Z
      - expect:
          watermark: none
          rejected:
            - reason: max_future

  - name: the sample file
    steps:
      - send_file: orders.ndjson
      - end: all
      - expect:
          results: 6
          late:
            - payload: {id: 1010}
          rejected:
            - {position: 11, reason: created_at}
