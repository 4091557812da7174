name: order-alert
description: Accounts that place over 20 orders in ten minutes

sources:
  - stream: CHECKOUTS

plugin:
  ref: builtin:stats
  config:
    time: placed_at
    key: account
    select:
      orders: count(*)
      cards: count(distinct card)
      total: sum(amount)
    having: orders > 20
watermark: {lag: 10s}
window: {type: sliding, size: 10m, slide: 5m}

rejected:
  subject: results.rejected.order-alert
sink:
  stream: RESULTS
  subject: results.order-alert.{key}
