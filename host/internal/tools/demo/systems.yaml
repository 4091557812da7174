system: checkout
type: service
description: Takes the shops' orders
logic: Publishes one message for each order that is paid.
owner: payments
contact: "#payments-oncall"
sla: {freshness: 5s}
cadence: real_time
write_mode: append
writes: [{stream: ORDERS, subjects: ["orders.>"]}]
---
system: shop-floor
type: dashboard
description: The screen in each shop
owner: retail
contact: "#retail-support"
cadence: real_time
reads: [{pipeline: orders-per-shop}]
---
system: finance.revenue
type: table
cluster: warehouse
description: One row for each window of revenue
logic: Loaded every few seconds, keyed by the window's start and end.
owner: analytics
contact: "#analytics"
sla: {freshness: 5m}
cadence: near_real_time
write_mode: upsert
reads: [{pipeline: revenue-total}]
---
system: daily-close
type: dashboard
cluster: warehouse
description: The figures for the day's accounts
owner: accounting
contact: "#accounting"
cadence: batch
reads: [{system: finance.revenue}]
