tests:
  - name: the sample file
    steps:
      - send_file: weather.csv
      - end: all
      - expect:
          results:
            - {key: Hafen, start: 2026-03-27T23:00:00Z, value: {low: 3.4, high: 11.7, rain: 3.6, gaps: 1}}
            - {key: Heide, start: 2026-03-27T23:00:00Z, value: {low: -2.8, high: 9.6, rain: 0.4, gaps: 1}}
            - {key: Hafen, start: 2026-03-28T23:00:00Z, value: {low: 4.8, high: 6.2, rain: 0.8, gaps: 0}}
