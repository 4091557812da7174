name: daily-users
description: Distinct users and devices of each app, every day

sources:
  - stream: APP_EVENTS

plugin:
  ref: builtin:stats
  config:
    time: at
    key: app
    select:
      users: count(distinct user)
      paying: count(distinct user) filter (where plan <> 'free')
      devices: approx_count_distinct(device)
watermark: {lag: 5m}
window: {type: calendar, unit: day, time_zone: America/New_York}

rejected:
  subject: results.rejected.daily-users
sink:
  stream: RESULTS
  subject: results.daily-users.{key}
