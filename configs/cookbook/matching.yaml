name: matching
description: Orders that were not filled in full

sources:
  - stream: PLACED
    name: orders
  - stream: EXECUTED
    name: fills

plugin:
  ref: builtin:stats
  config:
    time: at
    key: order
    id: fill
    select:
      ordered: sum(qty) filter (where $source = 'orders')
      filled: coalesce(sum(qty) filter (where $source = 'fills'), 0)
    having: filled < ordered
dedupe: {within: 0s}
window: {type: session, gap: 10m}

rejected:
  subject: results.rejected.matching
sink:
  stream: RESULTS
  subject: results.matching.{key}
