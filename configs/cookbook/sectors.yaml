name: sectors
description: Each sector's turnover so far today

sources:
  - stream: DEALS

tables:
  - {name: symbols, file: symbols.csv, key: symbol}
plugin:
  ref: builtin:stats
  config:
    let:
      sector: coalesce(lookup('symbols', symbol).sector, 'other')
    time: at
    key: sector
    select: {turnover: sum(price * qty)}
window: {type: cumulative, size: 1d, step: 1h}

rejected:
  subject: results.rejected.sectors
sink:
  stream: RESULTS
  subject: results.sectors.{key}
