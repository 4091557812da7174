# The last minute of trading in each symbol, every 30 seconds.
#
#   wasmark replay configs/pipelines/trades.yaml configs/pipelines/trades.csv
#
# The west venue's feed runs behind the east's. Each venue has a watermark of
# its own and windows wait for the slower one, so none of its trades is late.
name: trades-last-minute
description: Price range and volume per symbol

sources:
  - stream: TRADES

plugin:
  ref: builtin:stats
  config:
    time: traded_at
    key: symbol
    partition: venue
    select:
      open: first(price)
      high: max(price)
      low: min(price)
      close: last(price)
      volume: sum(quantity)

watermark:
  lag: 2s
  partition_by: plugin       # the field that plugin.config.partition names
  partitions: [east, west]   # wait for both, even before they have spoken

window:
  type: sliding
  size: 1m
  slide: 30s

sink:
  stream: RESULTS
  subject: results.trades.{key}
