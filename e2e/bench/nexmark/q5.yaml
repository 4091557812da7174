# Hot items: every 2 s, the auction with the most bids in the last 10 s.
name: bids-per-auction
plugin:
  ref: builtin:stats
  config:
    time: ts
    key: auction
    select: {bids: count(*)}
watermark: {lag: 2s}
window: {type: sliding, size: 10s, slide: 2s}
---
name: hot-items
sources: [{pipeline: bids-per-auction}]
plugin:
  ref: builtin:stats
  config:
    select:
      auction: max_by(key, value.bids)
      bids: max(value.bids)
window: {type: tumbling, size: 2s}
