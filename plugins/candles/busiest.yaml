name: busiest
description: The ten symbols with the most trades, every minute

sources:
  - pipeline: candles

plugin:
  ref: builtin:stats
  config:
    select:
      symbols: top(10, key, value.trades)

window:
  type: tumbling
  size: 1m

sink:
  stream: RESULTS
  subject: results.busiest
