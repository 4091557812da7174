//! The test vectors that the Go SDK passes too.

use wasmark::abi::{self, Op};
use wasmark::instance::Instance;
use wasmark::json::{self, Value};
use wasmark::{Emitter, Event, Json, Merge, Migrate, Plugin, Record, Result, Setup, Window};

fn vectors(text: &str) -> Vec<Value<'_>> {
    let all = json::parse(text.as_bytes()).unwrap().all();
    assert!(all.len() > 10);
    all
}

fn bytes(hex: &Value) -> Vec<u8> {
    let hex = hex.text().unwrap();
    (0..hex.len()).step_by(2).map(|i| u8::from_str_radix(&hex[i..i + 2], 16).unwrap()).collect()
}

/// Makes a field from its spelling in the vectors.
trait Spelled {
    fn from(spelling: &Value) -> Self;
}

impl Spelled for &[u8] {
    fn from(spelling: &Value) -> Self {
        bytes(spelling).leak()
    }
}

macro_rules! decimal {
    ($($type:ty)*) => {$(
        impl Spelled for $type {
            fn from(spelling: &Value) -> Self {
                spelling.text().unwrap().parse().unwrap()
            }
        }
    )*};
}

decimal!(u8 u32 u64 i64);

#[test]
fn items() {
    for vector in vectors(include_str!("../../../abi/testdata/items.json")) {
        let [name, fields, frame, extended, truncated] =
            vector.only(["type", "fields", "frame", "extended", "truncated"]).unwrap();
        macro_rules! check {
            ($($item:ident { $($field:ident)* })*) => {
                match &*name.text().unwrap() {
                    $(stringify!($item) => {
                        let [$($field),*] = fields.only([$(stringify!($field)),*]).unwrap();
                        let item = abi::$item { $($field: Spelled::from(&$field)),* };
                        let mut encoded = Vec::new();
                        item.append(&mut encoded);
                        assert_eq!(encoded, bytes(&frame), "{item:?}");
                        let decode = |hex: &Value| abi::next(&mut Spelled::from(hex)).and_then(abi::$item::decode);
                        assert_eq!(decode(&frame).as_ref(), Some(&item));
                        assert_eq!(decode(&extended).as_ref(), Some(&item));
                        truncated.all().iter().for_each(|hex| assert_eq!(decode(hex), None));
                    })*
                    other => panic!("no item is called {other}"),
                }
            };
        }
        check! {
            Reply { status body pointer }
            Description { version features name }
            Config { settings json }
            Configured { fingerprint summary }
            Record { flags arrival time source subject headers payload }
            Header { name value }
            Output { kind time key partition value }
            Group { accumulator values }
            Value { time ordinal bytes }
            Merge { accumulators }
            Window { start end timing flags key accumulator }
            Migration { fingerprint config accumulator }
        }
    }
}

/// The reference plugin of the interface's specification.
struct Tally(i64);

impl Plugin for Tally {
    const NAME: &str = "tally";
    type Value = i64;
    type Accumulator = i64;

    const MERGE: Option<Merge<Self>> = Some(|_, sum, later| *sum += later);
    const MIGRATE: Option<Migrate<Self>> =
        Some(|tally, old| Ok(old.decode::<i64>()? / old.fingerprint.parse::<i64>()? * tally.0));

    fn configure(config: &Value, setup: &mut Setup) -> Result<Self> {
        let [scale] = config.only(["scale"])?;
        if scale.int()? < 1 {
            return Err(scale.error("must be positive"));
        }
        (setup.fingerprint, setup.shapes, setup.summary) = (scale.json().into(), false, "Adds amounts.".into());
        scale.int().map(Tally)
    }

    fn extract(&self, record: &Record, out: &mut Emitter<i64>) -> Result<()> {
        match str::from_utf8(record.payload)?.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            [time] => out.time(time.parse()?),
            [time, key, amount] => out.event(time.parse()?, key, &(amount.parse::<i64>()? * self.0)),
            _ => return Err("write TIME KEY AMOUNT".into()),
        }
        Ok(())
    }

    fn add(&self, sum: &mut i64, event: Event<i64>) {
        *sum += event.value;
    }

    fn finish(&self, &sum: &i64, _: &Window) -> Option<Json> {
        (sum != 0).then(|| sum.into())
    }
}

#[test]
fn conversation() {
    let mut instance = Instance::<Tally>::default();
    for call in vectors(include_str!("../../../abi/testdata/conversation.json")) {
        let [note, op, handle, request, replies] = call.only(["note", "op", "handle", "request", "replies"]).unwrap();
        let op = match &*op.text().unwrap() {
            "wasmark_describe" => Op::Describe,
            "wasmark_configure" => Op::Configure,
            "wasmark_release" => Op::Release,
            "wasmark_extract" => Op::Extract,
            "wasmark_add" => Op::Add,
            "wasmark_merge" => Op::Merge,
            "wasmark_finish" => Op::Finish,
            "wasmark_migrate" => Op::Migrate,
            other => panic!("no operation is called {other}"),
        };
        let mut list = instance.call(op, Spelled::from(&handle), &bytes(&request));
        for want in replies.all() {
            let [status, body, pointer] = want.only(["status", "body", "pointer"]).unwrap();
            let got = abi::next(&mut list).and_then(abi::Reply::decode).unwrap();
            let (body, pointer) =
                (body.present().map_or(got.body, Spelled::from), pointer.present().map_or(&[][..], Spelled::from));
            assert_eq!(got, abi::Reply { status: Spelled::from(&status), body, pointer }, "{}", note.json());
        }
        assert!(list.is_empty(), "{}: more follows the replies", note.json());
    }
}

#[test]
fn times() {
    for vector in vectors(include_str!("../../testdata/times.json")) {
        let want = vector.present().map(|nanos| nanos.int().unwrap());
        assert_eq!(wasmark::time::parse(vector.name()).ok(), want, "{:?}", vector.name());
    }
}
