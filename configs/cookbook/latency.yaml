name: latency
description: Latency and error rate of each route, every minute

sources:
  - stream: ACCESS

plugin:
  ref: builtin:stats
  config:
    let:
      route: split_part(split_part(request_uri, '?', 1), '/', 2)
      ms: request_time * 1000
    time: time_local
    key: route
    where: route <> 'healthz'
    select:
      requests: count(*)
      p50_ms: percentile(ms, 0.5)
      p99_ms: percentile(ms, 0.99)
      error_rate: round(count(*) filter (where status >= 500) / count(*), 4)
watermark: {lag: 5s}
window: {type: tumbling, size: 1m}

rejected:
  subject: results.rejected.latency
sink:
  stream: RESULTS
  subject: results.latency.{key}
