name: orders-per-shop
description: Orders and revenue per shop, every two seconds, corrected as delayed orders come in
owner: storefront
labels: {tier: gold}
sla: {freshness: 8s}
sources:
  - stream: ORDERS
plugin:
  ref: builtin:stats
  config:
    time: created_at
    key: shop
    select:
      orders: count(*)
      revenue: sum(amount)
watermark:
  lag: 500ms
  partition_by: token:2
  partitions: [berlin, lagos, seoul]
window:
  type: tumbling
  size: 2s
late:
  allowed: 4s
  subject: results.late.orders
rejected:
  subject: results.rejected.orders
sink:
  stream: RESULTS
  subject: results.orders.{key}
---
name: revenue-per-shop
description: Settled revenue per shop, every five seconds
owner: finance-data
labels: {tier: gold}
sla: {freshness: 15s}
sources:
  - stream: ORDERS
plugin:
  ref: builtin:stats
  config:
    time: created_at
    key: shop
    select:
      revenue: sum(amount)
watermark:
  lag: 3s
  partition_by: token:2
  partitions: [berlin, lagos, seoul]
window:
  type: tumbling
  size: 5s
emit:
  mode: final
sink:
  stream: REVENUE
  subject: revenue.shop.{key}
---
name: revenue-total
description: Revenue of all shops over the last minute, every five seconds
owner: finance-data
labels: {tier: silver}
sla: {freshness: 1m}
sources:
  - pipeline: revenue-per-shop
plugin:
  ref: builtin:stats
  config:
    select:
      revenue: sum(value.revenue)
window:
  type: sliding
  size: 1m
  slide: 5s
sink:
  stream: TOTALS
  subject: totals.revenue
