name: cameras
description: What all cameras saw, every 100 ms

sources:
  - stream: CAMERAS
    subjects: ["cameras.>"]

plugin:
  ref: ./plugin.wasm
  config:
    camera: token:2

watermark:
  partition_by: plugin       # each camera has a watermark of its own
  lag: 200ms
  idle_timeout: 1s           # a camera that has gone holds nothing back
  max_wait: 2s               # nor does one with a slow clock, for longer than this
  max_future: 5s             # a frame from a fast clock is rejected, and moves nothing

window:
  type: tumbling
  size: 100ms

late:
  allowed: 5m                # frames held up by an outage this long still correct their windows
  subject: results.late.cameras
rejected:
  subject: results.rejected.cameras

sink:
  stream: RESULTS
  subject: results.cameras
