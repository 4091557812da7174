name: visitors
description: Distinct users of each page, every minute

sources:
  - stream: VIEWS

plugin:
  ref: ./plugin.wasm         # or, once it is pushed, visitors@0.1.0

watermark:
  lag: 5s                    # wait this long for views that are out of order
  advance_on_silence: 30s    # close the last window when the views stop

window:
  type: tumbling
  size: 1m

rejected:
  subject: results.rejected.visitors

sink:
  stream: RESULTS
  subject: results.visitors.{key}
