tests:
  - name: a window merges the sketches of two minutes
    steps:
      - send_file: sample.ndjson
      - send: {at: 2026-03-01T10:01:30Z, site: shop, user: di, page: /, millis: 2000}
      - expect:
          results:
            - key: shop
              value:
                count: 6
                distinct: {user: 3}
                top: {page: {error: 0, values: [{value: /, count: 3}, {value: /cart, count: 2}]}}
      - end: all
      - expect:
          results:
            - value: {count: 7, distinct: {user: 4}, top: {page: {values: [{count: 4}, {count: 2}]}}}
            - value: {count: 1, quantiles: {millis: {p50: 2000, p99: 2000}}}

  - name: a word where a number belongs is rejected
    steps:
      - send: {at: 2026-03-01T10:00:00Z, site: shop, millis: slow}
      - expect: {rejected: [{reason: millis}]}
