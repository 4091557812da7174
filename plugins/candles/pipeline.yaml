name: candles
description: A candle for each symbol and minute

sources:
  - stream: TRADES

plugin:
  ref: ./plugin.wasm

watermark:
  lag: 2s
  advance_on_silence: 10s

window:
  type: tumbling
  size: 1m

sink:
  stream: RESULTS
  subject: results.candles.{key}
