# Bids, bidders and auctions of each channel and day, with the last bid's minute.
name: daily-by-channel
plugin:
  ref: builtin:stats
  config:
    let:
      low: price < 10000
      middle: price >= 10000 and price < 1000000
      high: price >= 1000000
    time: ts
    key: channel
    select:
      minute: floor(max(ts) / 60000)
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
