tests:
  - name: 23 orders give an alert, and exactly 20 give none
    steps:
      - send_file: order-alert.csv
      - end: all
      - expect:
          results:
            - {key: a-3071, start: 2026-03-02T21:05:00Z, value: {orders: 23, cards: 6, total: 47.87}}
