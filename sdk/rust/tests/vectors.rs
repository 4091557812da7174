//! The test vectors that the Go SDK passes too.

use wasmark::abi::{self, Op};
use wasmark::instance::Instance;
use wasmark::json::{self, Value};
use wasmark::{Diff, Emitter, Event, Json, Merge, Migrate, Plugin, Record, Result, Setup, Use, Window};

fn vectors(text: &str) -> Vec<Value<'_>> {
    let all = json::parse(text.as_bytes()).unwrap().all();
    assert!(all.len() > 3);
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

/// A field that a vector leaves out is zero or empty.
fn or_default<T: Spelled + Default>(spelling: &Value) -> T {
    spelling.present().map(T::from).unwrap_or_default()
}

#[test]
fn items() {
    let files =
        [include_str!("../../../abi/testdata/items.json"), include_str!("../../../abi/testdata/items_optional.json")];
    for vector in files.into_iter().flat_map(vectors) {
        let [name, fields, frame, extended, truncated] =
            vector.only(["type", "fields", "frame", "extended", "truncated"]).unwrap();
        macro_rules! check {
            ($($item:ident { $($field:ident)* })*) => {
                match &*name.text().unwrap() {
                    $(stringify!($item) => {
                        let [$($field),*] = fields.only([$(stringify!($field)),*]).unwrap();
                        let item = abi::$item { $($field: or_default(&$field)),* };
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
            Reply { status body pointer position }
            Description { version features name }
            Config { settings json }
            Configured { fingerprint summary flags fields warnings tables }
            Field { uses name }
            Warning { message pointer }
            Record { flags arrival time source subject headers payload rows }
            Header { name value }
            Output { kind time key partition value id }
            Group { accumulator values }
            Value { time ordinal bytes }
            Merge { accumulators }
            Window { start end timing flags key accumulator }
            Migration { fingerprint config accumulator }
            Hold { number step values data }
            Lookup { table key }
            Row { table key json fault }
        }
    }
}

/// The reference plugin of the interface's specification, with or without its optional parts.
struct Tally<const OPTIONS: bool, const HOLDS: bool = false>(i64);

impl<const OPTIONS: bool, const HOLDS: bool> Plugin for Tally<OPTIONS, HOLDS> {
    const NAME: &str = "tally";
    type Value = i64;
    type Accumulator = i64;

    const MERGE: Option<Merge<Self>> = Some(|_, sum, later| *sum += later);
    const MIGRATE: Option<Migrate<Self>> =
        Some(|tally, old| Ok(old.decode::<i64>()? / old.fingerprint.parse::<i64>()? * tally.0));
    const DIFF: Option<Diff<Self>> = if OPTIONS { Some(Self::diff) } else { None };
    const HOLD: Option<bool> = if HOLDS { None } else { Some(false) };

    fn configure(config: &Value, setup: &mut Setup) -> Result<Self> {
        let [scale, field] = config.only(["scale", "field"])?;
        if scale.int()? < 1 {
            return Err(scale.error("must be positive"));
        }
        (setup.fingerprint, setup.shapes, setup.summary) = (scale.json().into(), false, "Adds amounts.".into());
        if scale.int()? >= 1000 {
            setup.warn(scale.error("is large"));
        }
        if field.present().is_some() {
            let name = field.text()?;
            if let Some(at) = name.find('?') {
                return Err(field.error("holds a question mark").at(at + 1));
            }
            setup.reads((!name.is_empty()).then_some((&*name, Use::NUMBER | Use::OPTIONAL)));
        }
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

impl<const OPTIONS: bool, const HOLDS: bool> Tally<OPTIONS, HOLDS> {
    fn diff(&self, old: &wasmark::Old) -> Result<Vec<String>> {
        match old.fingerprint.parse::<i64>()? {
            scale if self.0 % scale != 0 => Err("the scale is not a multiple of the old one".into()),
            scale if self.0 == scale => Ok(Vec::new()),
            scale => Ok(vec![format!("Sums are multiplied by {}.", self.0 / scale)]),
        }
    }
}

/// The reference plugin that looks up its amounts.
struct Prices;

impl Plugin for Prices {
    const NAME: &str = "tally";
    type Value = i64;
    type Accumulator = i64;

    fn configure(_: &Value, setup: &mut Setup) -> Result<Self> {
        (setup.fingerprint, setup.shapes, setup.summary) = ("1".into(), false, "Adds prices.".into());
        (setup.gives_ids, setup.tables) = (true, vec!["prices".into()]);
        Ok(Prices)
    }

    fn extract(&self, record: &Record, out: &mut Emitter<i64>) -> Result<()> {
        for word in str::from_utf8(record.payload)?.split_whitespace() {
            if let Some(row) = out.lookup("prices", word) {
                out.id = word.into();
                out.event(0, "", &json::parse(row)?.int()?);
            }
        }
        Ok(())
    }

    fn add(&self, sum: &mut i64, event: Event<i64>) {
        *sum += event.value;
    }

    fn finish(&self, &sum: &i64, _: &Window) -> Option<Json> {
        Some(sum.into())
    }
}

#[test]
fn the_test_host_hands_over_rows() {
    let mut host = wasmark::testing::Host::<Prices>::open("{}").unwrap();
    host.rows.insert(("prices".into(), "x".into()), "7".into());
    let ids: Vec<_> = host.extract("x y").unwrap().into_iter().map(|event| event.id).collect();
    assert_eq!(ids, ["x"]);
}

#[test]
fn conversation() {
    check_conversation::<Prices>(include_str!("../../../abi/testdata/conversation_rows.json"));
    check_conversation::<Tally<false>>(include_str!("../../../abi/testdata/conversation.json"));
    check_conversation::<Tally<true>>(include_str!("../../../abi/testdata/conversation_optional.json"));
    check_conversation::<Tally<false, true>>(include_str!("../../../abi/testdata/conversation_hold.json"));
}

#[test]
fn the_test_host_shows_the_optional_parts() {
    let open = wasmark::testing::Host::<Tally<true>>::open;
    assert_eq!(open(r#"{"scale":1}"#).unwrap().fields, None);
    assert_eq!(open(r#"{"scale":1,"field":"a?"}"#).err().unwrap().position, 2);
    let mut host = open(r#"{"scale":1000,"field":"n"}"#).unwrap();
    assert_eq!(host.fields, Some([("n".into(), Use::NUMBER | Use::OPTIONAL)].into()));
    assert_eq!(host.warnings, [r#"field "scale" is large"#]);
    assert_eq!(host.diff("500", "{}").unwrap(), ["Sums are multiplied by 2."]);
}

fn check_conversation<P: Plugin>(calls: &str) {
    let mut instance = Instance::<P>::default();
    for call in vectors(calls) {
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
            "wasmark_diff" => Op::Diff,
            "wasmark_hold" => Op::Hold,
            other => panic!("no operation is called {other}"),
        };
        let mut list = instance.call(op, Spelled::from(&handle), &bytes(&request));
        for want in replies.all() {
            let [status, body, pointer, position] = want.only(["status", "body", "pointer", "position"]).unwrap();
            let got = abi::next(&mut list).and_then(abi::Reply::decode).unwrap();
            let body = body.present().map_or(got.body, Spelled::from);
            let (pointer, position) = (or_default(&pointer), or_default(&position));
            assert_eq!(got, abi::Reply { status: Spelled::from(&status), body, pointer, position }, "{}", note.json());
        }
        assert!(list.is_empty(), "{}: more follows the replies", note.json());
    }
}
