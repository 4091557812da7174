name: orders-per-5m
description: "Orders, and revenue: per shop"
owner: payments
labels:
  rank: "1"
  tier: gold
sla:
  freshness: 2m
sources:
  - stream: ORDERS
    subjects:
      - "orders.>"
      - "returns.*"
    start: 2026-03-01T00:00:00Z
    until: 2026-04-01T00:00:00Z
  - stream: REFUNDS
    start: latest
  - pipeline: another-one
plugin:
  ref: builtin:stats
  config:
    time: created_at
    key:
      - shop
      - till
    aggregates:
      total: sum(amount)
      a/b: count
watermark:
  strategy: adaptive
  lag: 5s
  completeness: 0.999
  max_lag: 1m
  partition_by: header:Camera-Id
  partitions:
    - east
    - "007"
  idle_timeout: 1m
  advance_on_silence: 30s
  max_wait: 5m
  interval: 200ms
  max_future: off
window:
  type: sliding
  size: 1h30m
  slide: 5m
  offset: "-1m"
late:
  allowed: 7d
  subject: results.late.orders
rejected:
  subject: results.rejected.orders
emit:
  mode: updates
  early: 10s
sink:
  stream: RESULTS
  subject: "results.orders.{key}"
  replicas: 3
  min_replicas: 2
  guarantee: at_least_once
batch:
  linger: 5ms
limits:
  memory: 32MiB
  state: 2GB
