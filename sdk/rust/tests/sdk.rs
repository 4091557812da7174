use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;

use wasmark::abi::{self, Op};
use wasmark::instance::Instance;
use wasmark::json::{self, Kind, Value};
use wasmark::testing::Host;
use wasmark::{Emitter, Event, Json, Migrate, Plugin, Record, Result, Setup, Store, Window};

#[test]
fn fields_follow_paths() {
    let record =
        br#" {"a": {"b": 1, "c": {"d": " 2.5"}}, "a.b": 3, "n\u00e9": "\ud83d\ude00\n\ud800\/", "x": 1, "x": null} "#;
    let [named, deep, escaped, last, absent] = json::fields(record, ["a.b", "a.c.d", "né", "x", "a.c.d.e"]).unwrap();
    assert_eq!((named.int(), deep.float()), (Ok(3), Ok(2.5)));
    assert_eq!(escaped.text().unwrap(), "😀\n\u{fffd}/");
    assert_eq!((last.kind(), absent.kind()), (Kind::Null, Kind::Missing));
    assert_eq!(absent.text().unwrap_err().message, r#"field "a.c.d.e" is missing"#);
    assert!(deep.int().unwrap_err().message.contains(r#""a.c.d" is " 2.5""#));
}

#[test]
fn only_json_is_read() {
    let valid = r#"{"a":[-0.5e+3,true,false,null,{}],"é":"\u00e9\\"}"#;
    assert!(json::parse(valid.as_bytes()).is_ok());
    for end in 0..valid.len() {
        assert!(json::parse(&valid.as_bytes()[..end]).is_err(), "cut at {end}");
    }
    for bad in [
        "01",
        "1.",
        "-",
        "1e",
        "+1",
        "[1,]",
        "[1 2]",
        "[1}",
        "{a:1}",
        r#"{"a" 1}"#,
        r#"{"a":1,}"#,
        r#""\x""#,
        r#""\u12g4""#,
        "\"\n\"",
        "nul",
        "{} {}",
        "é",
    ] {
        assert!(json::parse(bad.as_bytes()).is_err(), "{bad}");
    }
    assert!(json::fields(b"[1]", ["0"]).is_err());
    for word in ["NaN", "inf", "1e999", "1,5"] {
        assert!(json::parse(format!("{word:?}").as_bytes()).unwrap().float().is_err(), "{word}");
    }
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| json::parse(("[".repeat(depth) + &"]".repeat(depth)).as_bytes()).map(|_| ());
    assert_eq!(nested(json::MAX_DEPTH), Ok(()));
    assert!(nested(json::MAX_DEPTH + 1).unwrap_err().message.contains("256 levels"));
}

#[derive(Debug, Default, PartialEq)]
struct Everything {
    pair: (bool, i16),
    list: Vec<Option<f32>>,
    map: BTreeMap<String, BTreeSet<u8>>,
}
wasmark::store!(Everything { pair, list, map });

#[test]
fn stored_bytes_and_shapes_never_change() {
    let value = Everything { pair: (true, -2), list: vec![None, Some(1.0)], map: [("k".into(), [9, 7].into())].into() };
    let mut bytes = Vec::new();
    value.write(&mut bytes);
    assert_eq!(bytes, b"\x01\xfe\xff\x02\0\0\0\0\x01\0\0\x80\x3f\x01\0\0\0\x01\0\0\0k\x02\0\0\0\x07\x09");
    assert_eq!(Everything::shape(), "{pair:(bool,i16),list:Vec<f32?>,map:BTreeMap<(string,BTreeSet<u8>)>}");
    assert_eq!(Everything::read(&mut &bytes[..]), Some(value));
    assert!((0..bytes.len()).all(|end| Everything::read(&mut &bytes[..end]).is_none()));
}

/// Counts records in an `A`. With `leaky` set, the count also depends on the events seen before.
struct Count<A>(Option<Cell<u32>>, PhantomData<A>);

impl<A: Store + Default + Copy + From<u32> + std::ops::AddAssign + Into<Json>> Plugin for Count<A> {
    const NAME: &str = "count";
    type Value = ();
    type Accumulator = A;

    const MIGRATE: Option<Migrate<Self>> = Some(|_, old| Ok(old.decode::<u32>()?.into()));

    fn configure(config: &Value, _: &mut Setup) -> Result<Self> {
        let [leaky, ..] = config.only(["leaky", "a", "b"])?;
        Ok(Count(leaky.present().map(|_| Cell::new(0)), PhantomData))
    }

    fn extract(&self, record: &Record, out: &mut Emitter<()>) -> Result<()> {
        if let Some(region) = record.header("Region") {
            out.partition = String::from_utf8(region.to_vec())?;
            out.warn("regional", "seen");
            out.watermark(record.arrival.ok_or("no arrival")?);
        }
        out.event(record.time.unwrap_or(0), "", &());
        Ok(())
    }

    fn add(&self, count: &mut A, _: Event<()>) {
        *count += A::from(1 + self.0.as_ref().map_or(0, |seen| seen.replace(seen.get() + 1)));
    }

    fn finish(&self, &count: &A, _: &Window) -> Option<Json> {
        Some(count.into())
    }
}

#[test]
fn a_fingerprint_covers_the_config_and_the_shapes() {
    let of = |config| Host::<Count<u32>>::open(config).unwrap().fingerprint;
    assert_eq!(of(r#"{"a":1,"b":[1,2]}"#), of(r#"{ "b": [1, 2], "a": 1 }"#));
    assert_ne!(of(r#"{"b":[1,2]}"#), of(r#"{"b":[2,1]}"#));
    assert_eq!(of(""), of("{}"));
    assert_ne!(of("{}"), Host::<Count<u64>>::open("{}").unwrap().fingerprint);
    let refusal = Host::<Count<u32>>::open(r#"{"c/d":1}"#).err().unwrap();
    assert_eq!((&*refusal.pointer, &*refusal.message), ("/c~1d", r#"field "c/d" is unknown: use leaky, a, b"#));
}

#[test]
fn migration_checks_the_old_shape() {
    let (old, mut new) = (Host::<Count<u32>>::open("{}").unwrap(), Host::<Count<u64>>::open("{}").unwrap());
    assert_eq!(new.migrate(&old.fingerprint, "{}", &[7, 0, 0, 0]).unwrap(), 7u64.to_le_bytes());
    assert!(
        new.migrate(&new.fingerprint.clone(), "{}", &[7, 0, 0, 0]).unwrap_err().message.contains("not stored as u32")
    );
    assert!(new.merge(&[]).unwrap_err().message.contains("does not offer"));
}

#[test]
fn results_catch_state_outside_the_accumulator() {
    let results = |config| Host::<Count<u32>>::open(config).unwrap().results(&["", ""]);
    assert_eq!(results("{}").unwrap()[""], "2");
    assert!(results(r#"{"leaky":true}"#).unwrap_err().message.contains("keep all state"));
}

#[test]
fn a_record_brings_headers_and_times() {
    let (mut instance, mut config, mut headers, mut record) =
        (Instance::<Count<u32>>::default(), vec![], vec![], vec![]);
    abi::Config::default().append(&mut config);
    instance.call(Op::Configure, 1, &config);
    for (name, value) in [("Id", "7"), ("Region", "eu"), ("Region", "us")] {
        abi::Header { name: name.as_bytes(), value: value.as_bytes() }.append(&mut headers);
    }
    abi::Record { flags: 3, arrival: 8, time: 5, headers: &headers, ..Default::default() }.append(&mut record);
    let mut list = abi::next(&mut instance.call(Op::Extract, 1, &record)).and_then(abi::Reply::decode).unwrap().body;
    for (kind, time, key, value) in
        [(abi::WARNING, 0, "regional", "seen"), (abi::WATERMARK, 8, "", ""), (abi::EVENT, 5, "", "")]
    {
        let want = abi::Output { kind, time, key: key.as_bytes(), partition: b"eu", value: value.as_bytes(), id: &[] };
        assert_eq!(abi::next(&mut list).and_then(abi::Output::decode), Some(want));
    }
}
