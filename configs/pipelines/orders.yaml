# Orders and revenue for each shop, every five minutes.
#
#   wasmark replay configs/pipelines/orders.yaml configs/pipelines/orders.ndjson
#
# In the sample, order 1007 comes after its window has fired and corrects the
# result, order 1010 comes too late for that, and order 1011 has no time.
name: orders-per-5m
description: Orders and revenue per shop
owner: payments

sources:                     # serve reads these; replay reads a file instead
  - stream: ORDERS
    subjects: ["orders.>"]

plugin:
  ref: builtin:stats
  config:
    time: created_at
    key: shop
    select:
      orders: count(*)
      revenue: sum(amount)

watermark:
  lag: 30s                   # wait this long for orders that are out of order

window:
  type: tumbling
  size: 5m

late:
  allowed: 2m                # after that, send corrected results for this long
  subject: results.late.orders
rejected:
  subject: results.rejected.orders

sink:
  stream: RESULTS
  subject: results.orders.{key}
