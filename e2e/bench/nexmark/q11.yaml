# Sessions: the bids that a bidder makes with no pause of 10 s.
name: sessions
plugin:
  ref: builtin:stats
  config:
    time: ts
    key: bidder
    select: {bids: count(*)}
watermark: {lag: 2s}
window: {type: session, gap: 10s}
