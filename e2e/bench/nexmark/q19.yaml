# The ten highest bids for each auction in each 10 s.
name: top-bids
plugin:
  ref: builtin:stats
  config:
    time: ts
    key: auction
    select:
      bids: top(10, bidder, price)
watermark: {lag: 2s}
window: {type: tumbling, size: 10s}
