name: traffic
description: Users, response times and popular pages of each site, over the last two minutes

sources:
  - stream: REQUESTS

plugin:
  ref: ./plugin.wasm
  config:
    time: at
    key: site
    distinct: [user]
    quantiles: [millis]
    percentiles: [50, 99]
    top: [page]
    k: 2

watermark:
  lag: 5s
  advance_on_silence: 30s

window:
  type: sliding
  size: 2m
  slide: 1m

sink:
  stream: RESULTS
  subject: results.traffic.{key}
