tests:
  - name: a window lists what the cameras saw, in XML and in JSON
    steps:
      - send_file: sample.ndjson
      - advance: 3s
      - expect:
          results:
            - start: 2026-03-01T10:00:00Z
              value:
                cameras:
                  - {camera: gate, frames: 2, objects: [{id: 12, class: Vehicle, box: [22, 30, 102, 80]}]}
                  - {camera: lobby, frames: 1, objects: [{id: 3, class: Human, likelihood: 0.92}]}
            - start: 2026-03-01T10:00:00.1Z
              value:
                cameras:
                  - {camera: gate, events: [{topic: "tns1:RuleEngine/LineDetector/Crossed", items: {ObjectId: "12"}}]}

  - name: an event that came over MQTT has its topic in the subject
    steps:
      - send: {UtcTime: 2026-03-01T10:00:00Z, Source: {Rule: Door}, Data: {IsMotion: true}}
        subject: cameras.gate.onvif-ej.RuleEngine.CellMotionDetector.Motion.&1.Door
        arrival: 2026-03-01T10:00:00Z
      - advance: 3s
      - expect:
          results:
            - value:
                cameras:
                  - {camera: gate, events: [{topic: RuleEngine/CellMotionDetector/Motion, items: {IsMotion: "true", Rule: Door}}]}

  - name: a slow clock delays a window by two seconds at most, and a fast one not at all
    steps:
      - send: {Frame: {"@UtcTime": 2026-03-01T09:50:00Z}}
        subject: cameras.slow
        arrival: 2026-03-01T10:00:00Z
      - send: {Frame: {"@UtcTime": 2026-03-01T10:10:00Z}}
        subject: cameras.fast
      - send: {Frame: {"@UtcTime": 2026-03-01T10:00:00Z}}
        subject: cameras.gate
      - advance: 2099ms
      - expect: {late: 1, rejected: [{reason: max_future}]}
      - advance: 1ms
      - expect: {results: [{value: {cameras: [{camera: gate}]}}]}
