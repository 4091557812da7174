name: best-sellers
description: The three products that sold the most units, every hour

sources:
  - pipeline: product-sales

plugin:
  ref: builtin:stats
  config:
    let:
      sku: key
      units: value.units
    select:
      best: top(3, sku, units)
window: {type: tumbling, size: 1h}

rejected:
  subject: results.rejected.best-sellers
sink:
  stream: RESULTS
  subject: results.best-sellers
