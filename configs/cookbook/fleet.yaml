name: fleet
description: Distance of each truck, every hour

sources:
  - stream: TRUCKS

plugin:
  ref: builtin:stats
  config:
    time: at
    key: truck
    select: {km: sum(km)}
watermark: {scope: key, lag: 30s, max_wait: 24h}
window: {type: tumbling, size: 1h}

rejected:
  subject: results.rejected.fleet
sink:
  stream: RESULTS
  subject: results.fleet.{key}
