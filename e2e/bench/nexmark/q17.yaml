# Bids and prices of each auction and day.
name: daily-by-auction
plugin:
  ref: builtin:stats
  config:
    let:
      low: price < 10000
      middle: price >= 10000 and price < 1000000
      high: price >= 1000000
    time: ts
    key: auction
    select:
      bids: count(*)
      low_bids: count(*) filter (where low)
      middle_bids: count(*) filter (where middle)
      high_bids: count(*) filter (where high)
      lowest: min(price)
      highest: max(price)
      mean: floor(avg(price))
      total: sum(price)
watermark: {lag: 2s}
window: {type: tumbling, size: 24h}
