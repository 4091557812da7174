tests:
  - name: the sample file
    steps:
      - {send_file: matching-orders.ndjson, source: orders}
      - {send_file: matching-fills.ndjson, source: fills}
      - end: all
      - expect:
          results:
            - {key: o1, value: {ordered: 100, filled: 60}}
