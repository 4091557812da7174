# New sellers: the people who opened an auction within the 10 s in which they joined.
name: new-sellers
sources:
  - {name: people, stream: PEOPLE}
  - {name: auctions, stream: AUCTIONS}
plugin:
  ref: builtin:stats
  config:
    let:
      person: coalesce(seller, id)
    time: ts
    key: person
    select:
      name: first(name)
      auctions: count(seller)
    having: name is not null and auctions > 0
watermark: {lag: 2s}
window: {type: tumbling, size: 10s}
