name: silence
description: Pumps that have stopped sending

sources:
  - stream: PUMPS

plugin:
  ref: builtin:stats
  config:
    time: at
    key: pump
    select: {readings: count(*)}
    having: readings = 0
window: {type: tumbling, size: 5m}
emit: {empty: 10m}

rejected:
  subject: results.rejected.silence
sink:
  stream: RESULTS
  subject: results.silence.{key}
