name: cloudevents
description: Payments that each tenant captured and refunded, every five minutes

sources:
  - stream: PAYMENTS

plugin:
  ref: builtin:stats
  config:
    let:
      type: $header.ce-type
    time: $header.ce-time
    key: $header.ce-source
    where: type like 'com.example.payment.%'
    select:
      captured: coalesce(sum(cents) filter (where type like '%.captured'), 0) / 100
      refunded: coalesce(sum(cents) filter (where type like '%.refunded'), 0) / 100
watermark: {lag: 30s}
window: {type: tumbling, size: 5m}

rejected:
  subject: results.rejected.cloudevents
sink:
  stream: RESULTS
  subject: results.cloudevents.{key}
