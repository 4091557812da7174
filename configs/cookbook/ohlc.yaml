name: ohlc
description: A candle and the volume-weighted average price of each symbol, every minute

sources:
  - stream: FILLS

plugin:
  ref: builtin:stats
  config:
    time: ts
    key: symbol
    select:
      open: first(price)
      high: max(price)
      low: min(price)
      close: last(price)
      volume: sum(size)
      vwap: round(sum(price * size) / sum(size), 4)
watermark: {lag: 2s}
window: {type: tumbling, size: 1m}

rejected:
  subject: results.rejected.ohlc
sink:
  stream: RESULTS
  subject: results.ohlc.{key}
