name: weather
description: Temperature and rain at each station, every day, from a spreadsheet

sources:
  - stream: WEATHER

plugin:
  ref: builtin:stats
  config:
    nulls: ["", n/a, k.A., defekt]
    let:
      measured: Datum || ' ' || Uhrzeit
      celsius: cast(`Temperatur (°C)` as number)
    time: measured
    time_format: "%d.%m.%Y %H:%M"
    time_zone: Europe/Berlin
    key: Station
    select:
      low: min(celsius)
      high: max(celsius)
      rain: sum(`Regen (mm)`)
      gaps: count(*) filter (where celsius is null)
watermark: {lag: 1h}
window: {type: calendar, unit: day, time_zone: Europe/Berlin}

rejected:
  subject: results.rejected.weather
sink:
  stream: RESULTS
  subject: results.weather.{key}
