//! Counts and sums the benchmarks' events as a user's plugin would, with the Rust SDK.

use wasmark::{Emitter, Event, Json, Plugin, Record, Result, Setup, Window, json};

struct Sum;

impl Plugin for Sum {
    const NAME: &str = "sum";
    type Value = i64;
    type Accumulator = (u64, i64);

    fn configure(_: &json::Value, _: &mut Setup) -> Result<Self> {
        Ok(Sum)
    }

    fn extract(&self, record: &Record, out: &mut Emitter<i64>) -> Result<()> {
        let [ts, key, value] = json::fields(record.payload, ["ts", "key", "value"])?;
        out.event(ts.time()?, &key.text()?, &value.int()?);
        Ok(())
    }

    fn add(&self, (n, total): &mut (u64, i64), event: Event<i64>) {
        *n += 1;
        *total += event.value;
    }

    fn finish(&self, &(n, total): &(u64, i64), _: &Window) -> Option<Json> {
        Some(Json::object([("n", n.into()), ("total", total.into())]))
    }
}

wasmark::export!(Sum);
