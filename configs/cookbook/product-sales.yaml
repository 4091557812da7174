name: product-sales
description: Units sold of each product, every hour

sources:
  - stream: BASKETS

plugin:
  ref: builtin:stats
  config:
    each: items
    time: paid_at
    key: sku
    select:
      units: sum(quantity)
watermark: {lag: 1m}
window: {type: tumbling, size: 1h}

rejected:
  subject: results.rejected.product-sales
sink:
  stream: RESULTS
  subject: results.product-sales.{key}
