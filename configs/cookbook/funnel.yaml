name: funnel
description: How far each visit got on the way to a purchase

sources:
  - stream: SHOP_EVENTS

plugin:
  ref: builtin:stats
  config:
    time: at
    key: visitor
    select:
      landing: first(page)
      views: count(*) filter (where event = 'view')
      reached: >
        case when count(*) filter (where event = 'purchase') > 0 then 'purchase'
             when count(*) filter (where event = 'add_to_cart') > 0 then 'cart'
             else 'browse' end
      spent: sum(total) filter (where event = 'purchase')
watermark: {lag: 1m}
window: {type: session, gap: 30m}

rejected:
  subject: results.rejected.funnel
sink:
  stream: RESULTS
  subject: results.funnel.{key}
