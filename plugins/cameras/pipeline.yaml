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
  idle_timeout: 1s           # windows wait this long for a camera that has stopped sending
  max_wait: 2s               # windows wait at most this long for a camera with a slow clock
  max_future: 5s             # a frame from a fast clock is rejected, and does not move the watermark

window:
  type: tumbling
  size: 100ms

late:
  allowed: 5m                # frames that an outage delays by up to this long still correct their windows
  subject: results.late.cameras
rejected:
  subject: results.rejected.cameras

sink:
  stream: RESULTS
  subject: results.cameras
