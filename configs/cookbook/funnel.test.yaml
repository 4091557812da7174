tests:
  - name: the sample file
    steps:
      - send_file: funnel.ndjson
      - end: all
      - expect:
          results:
            - {key: v-17, start: 2026-03-02T18:00:00Z, value: {landing: /sale, views: 2, reached: purchase, spent: 64.9}}
            - {key: v-42, start: 2026-03-02T18:03:00Z, value: {landing: /, views: 2, reached: cart, spent: null}}
            - {key: v-58, start: 2026-03-02T18:20:00Z, value: {landing: /blog/descaling, views: 1, reached: browse, spent: null}}
            - {key: v-42, start: 2026-03-02T19:15:00Z, value: {landing: /cart, views: 1, reached: browse, spent: null}}
