# Clicks per user and minute, spread over up to four hosts. The stream splits them by user:
#
#   nats stream add CLICKS --defaults --subjects 'clicks.*' \
#     --transform-source 'clicks.*' --transform-destination 'clicks.{{partition(16,1)}}.{{wildcard(1)}}'
#
# A click published on clicks.ann is then stored on clicks.N.ann, with N from 0 to 15.
name: clicks-per-minute
description: Clicks of each user, per minute

shards: 4
key_groups: 16 # `shards` can grow to this with the open windows kept
sources:
  - stream: CLICKS
    subjects: ["clicks.{shard}.*"]

plugin:
  ref: builtin:stats
  config:
    time: at
    key: user # the value that the subject is split by, so that no user is in two shards
    aggregates: # the short form of select, for plain fields
      clicks: count

watermark:
  lag: 5s
  max_wait: 10m # a shard without clicks does not hold up what reads the results

window:
  type: tumbling
  size: 1m

sink:
  stream: RESULTS
  subject: results.clicks.{key}
