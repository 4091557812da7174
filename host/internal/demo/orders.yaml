name: orders-per-shop
description: Orders and revenue per shop, every two seconds
sources:
  - stream: ORDERS
plugin:
  ref: builtin:stats
  config:
    time: created_at
    key: shop
    aggregates:
      orders: count
      revenue: sum(amount)
watermark:
  lag: 500ms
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
