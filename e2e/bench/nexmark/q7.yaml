# Highest bid: the highest of each 10 s.
name: highest-bid
plugin:
  ref: builtin:stats
  config:
    time: ts
    select:
      highest: max(price)
      auction: max_by(auction, price)
      bidder: max_by(bidder, price)
watermark: {lag: 2s}
window: {type: tumbling, size: 10s}
