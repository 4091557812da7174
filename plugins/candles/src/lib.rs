//! Gives the open, high, low, close and volume of each symbol, from trades in JSON or Protobuf.

mod protobuf;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use wasmark::{Emitter, Event, Json, Merge, Plugin, Record, Result, Setup, Use, Window, json};

/// Quantities are multiplied by this and summed as integers, so that a sum is exact in any order.
const VOLUME_SCALE: u128 = 100_000_000;
/// This limit keeps the sum of the scaled quantities far from overflowing.
const MAX_QUANTITY: f64 = 1e15;
const FIELDS: [&str; 4] = ["symbol", "time", "price", "quantity"];

struct Trade<'a> {
    symbol: Cow<'a, str>,
    time: i64,
    price: f64,
    quantity: f64,
}

struct Candle {
    /// The time, ordinal and price of the first trade. The ordinal decides between trades with the same time.
    open: (i64, u64, f64),
    /// The same for the last trade.
    close: (i64, u64, f64),
    high: f64,
    low: f64,
    volume: u128,
    trades: u64,
}

wasmark::store!(Candle { open, close, high, low, volume, trades });

struct Candles {
    /// The path of each of `FIELDS` in a JSON trade.
    paths: [String; 4],
}

impl Candles {
    fn read<'a>(&'a self, payload: &'a [u8]) -> Result<Trade<'a>> {
        // A Protobuf Trade cannot start with a brace: that byte would begin a group, and a Trade has none.
        if !payload.trim_ascii_start().starts_with(b"{") {
            return protobuf::trade(payload);
        }
        let [symbol, time, price, quantity] = json::fields(payload, self.paths.each_ref().map(String::as_str))?;
        Ok(Trade { symbol: symbol.text()?, time: time.time()?, price: price.float()?, quantity: quantity.float()? })
    }

    fn merge(&self, candle: &mut Option<Candle>, other: Option<Candle>) {
        *candle = candle.take().into_iter().chain(other).reduce(|a, b| Candle {
            open: if a.open < b.open { a.open } else { b.open },
            close: if a.close > b.close { a.close } else { b.close },
            high: a.high.max(b.high),
            low: a.low.min(b.low),
            volume: a.volume + b.volume,
            trades: a.trades + b.trades,
        });
    }
}

impl Plugin for Candles {
    const NAME: &str = "candles";
    /// A trade's price, and its quantity multiplied by `VOLUME_SCALE`.
    type Value = (f64, u128);
    type Accumulator = Option<Candle>;

    const MERGE: Option<Merge<Self>> = Some(Self::merge);

    fn configure(config: &json::Value, setup: &mut Setup) -> Result<Self> {
        let mut paths = FIELDS.map(String::from);
        for (path, given) in paths.iter_mut().zip(config.only(FIELDS)?) {
            if let Some(given) = given.present() {
                *path = given.text()?.into();
            }
        }
        let uses = [Use::TEXT | Use::KEY, Use::NUMBER, Use::NUMBER, Use::NUMBER];
        setup.reads(paths.iter().map(String::as_str).zip(uses));
        setup.summary = "Gives the open, high, low, close and volume of each symbol.".into();
        Ok(Candles { paths })
    }

    fn extract(&self, record: &Record, out: &mut Emitter<Self::Value>) -> Result<()> {
        let Trade { symbol, time, price, quantity } = self.read(record.payload)?;
        if symbol.is_empty() || !price.is_finite() {
            return Err("a trade needs a symbol and a finite price".into());
        }
        if !(quantity > 0.0 && quantity <= MAX_QUANTITY) {
            return Err(format!("the quantity is {quantity}, and must be above 0 and at most {MAX_QUANTITY:e}").into());
        }
        let volume = quantity as u128 * VOLUME_SCALE + (quantity.fract() * VOLUME_SCALE as f64).round() as u128;
        out.event(time, &symbol, &(price, volume));
        Ok(())
    }

    fn add(&self, candle: &mut Option<Candle>, event: Event<Self::Value>) {
        let (price, volume) = event.value;
        let point = (event.time, event.ordinal, price);
        self.merge(candle, Some(Candle { open: point, close: point, high: price, low: price, volume, trades: 1 }));
    }

    fn finish(&self, candle: &Option<Candle>, _: &Window) -> Option<Json> {
        let c = candle.as_ref()?;
        let volume = format!("{}.{:08}", c.volume / VOLUME_SCALE, c.volume % VOLUME_SCALE);
        let volume = json::parse(volume.trim_end_matches('0').trim_end_matches('.').as_bytes()).ok();
        Some(Json::object([
            ("open", c.open.2.into()),
            ("high", c.high.into()),
            ("low", c.low.into()),
            ("close", c.close.2.into()),
            ("volume", volume.into()),
            ("trades", c.trades.into()),
        ]))
    }
}

wasmark::export!(Candles);
