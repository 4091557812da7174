# Visits to a site: a visitor's page views, until 30 minutes pass without one.
#
#   wasmark replay configs/pipelines/sessions.yaml configs/pipelines/sessions.ndjson
#
# In the sample, the last view comes late and bridges two visits that were
# already sent. The merged visit lists them under "replaces".
name: visits
description: Page views per visit

sources:
  - stream: VIEWS

plugin:
  ref: builtin:stats
  config:
    time: at
    key: visitor
    where: event = 'view'    # other events join no visit, but still move time on
    select:
      views: count(*)
      landing: first(page)
      exit: last(page)

watermark:
  lag: 1m

window:
  type: session
  gap: 30m

late:
  allowed: 2h

sink:
  stream: RESULTS
  subject: results.visits.{key}
