# Bids, bidders and auctions of each day, in all and in three ranges of price.
name: daily
plugin:
  ref: builtin:stats
  config:
    let:
      low: price < 10000
      middle: price >= 10000 and price < 1000000
      high: price >= 1000000
    time: ts
    select:
      bids: count(*)
      low_bids: count(*) filter (where low)
      middle_bids: count(*) filter (where middle)
      high_bids: count(*) filter (where high)
      bidders: count(distinct bidder)
      low_bidders: count(distinct bidder) filter (where low)
      middle_bidders: count(distinct bidder) filter (where middle)
      high_bidders: count(distinct bidder) filter (where high)
      auctions: count(distinct auction)
      low_auctions: count(distinct auction) filter (where low)
      middle_auctions: count(distinct auction) filter (where middle)
      high_auctions: count(distinct auction) filter (where high)
watermark: {lag: 2s}
window: {type: tumbling, size: 24h}
