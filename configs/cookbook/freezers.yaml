name: freezers
description: Temperature of each freezer, every 15 minutes

sources:
  - stream: FREEZERS

plugin:
  ref: builtin:stats
  config:
    each: readings
    nulls: [-999]                  # what the probe sends when it fails
    time: ts
    key: device
    partition: device
    select:
      mean: round(avg(celsius), 1)
      warmest: max(celsius)
      failed: count(*) - count(celsius)
      battery: last(battery)
watermark: {partition_by: plugin, idle_timeout: 1h}
window: {type: tumbling, size: 15m}

rejected:
  subject: results.rejected.freezers
sink:
  stream: RESULTS
  subject: results.freezers.{key}
