name: revenue
description: Revenue of each shop after discounts, every hour

sources:
  - stream: SALES

plugin:
  ref: builtin:stats
  config:
    let:
      net: price * quantity - coalesce(discount, 0)
    time: sold_at
    key: shop
    where: status = 'paid' and email not like '%@test.example'
    select:
      sales: count(*)
      revenue: sum(net)
      average: round(avg(net), 2)
watermark: {lag: 1m}
window: {type: tumbling, size: 1h}

rejected:
  subject: results.rejected.revenue
sink:
  stream: RESULTS
  subject: results.revenue.{key}
