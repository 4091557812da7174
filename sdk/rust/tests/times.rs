//! The times that the Go SDK's tests read too.

use wasmark::json::{self, Value};
use wasmark::time::{self, Parser, Zone};

fn vectors() -> [Value<'static>; 2] {
    let file = json::parse(include_bytes!("../../testdata/times.json")).unwrap();
    let parts = file.only(["times", "refused_formats"]).unwrap();
    assert!(parts.iter().all(|part| part.all().len() > 10));
    parts
}

/// America/Chicago, as it is in 2026.
struct Chicago;

impl Chicago {
    fn is_summer(seconds: i64) -> bool {
        (1_772_956_800..1_793_516_400).contains(&seconds)
    }
}

impl Zone for Chicago {
    fn offset(&self, seconds: i64) -> i32 {
        if Chicago::is_summer(seconds) { -5 * 3600 } else { -6 * 3600 }
    }

    fn has_name(&self, name: &str, seconds: i64) -> bool {
        name == "America/Chicago" || name == if Chicago::is_summer(seconds) { "CDT" } else { "CST" }
    }
}

struct Manila;

impl Zone for Manila {
    fn offset(&self, _: i64) -> i32 {
        8 * 3600
    }

    fn has_name(&self, name: &str, _: i64) -> bool {
        name == "PST"
    }
}

fn text_or_empty(value: &Value) -> String {
    value.present().map_or(String::new(), |value| value.text().unwrap().into())
}

#[test]
fn times() {
    let [groups, _] = vectors();
    for group in groups.all() {
        let [about, format, zone, near, read, reject] =
            group.only(["about", "format", "zone", "near", "read", "reject"]).unwrap();
        let parser = Parser::new(&text_or_empty(&format)).unwrap();
        let parser = match text_or_empty(&zone).as_str() {
            "" => parser,
            "America/Chicago" => parser.with_zone(Chicago),
            "Asia/Manila" => parser.with_zone(Manila),
            other => panic!("the test has no rules for {other}"),
        };
        let parse = |text: &str| match near.present() {
            Some(near) => parser.parse_near(text, near.int().unwrap()),
            None => parser.parse(text),
        };
        for want in read.all() {
            assert_eq!(parse(want.name()), want.int(), "{}: {:?}", about.json(), want.name());
        }
        for want in reject.all() {
            let got = parse(want.name());
            let fits = got.as_ref().is_err_and(|error| error.message.contains(&text_or_empty(&want)));
            assert!(fits, "{}: {:?} gives {got:?}, not {}", about.json(), want.name(), want.json());
        }
    }
}

#[test]
fn refused_formats() {
    let [_, formats] = vectors();
    for want in formats.all() {
        let got = Parser::new(want.name()).err();
        let fits = got.as_ref().is_some_and(|error| error.message.contains(&text_or_empty(&want)));
        assert!(fits, "{:?} gives {got:?}, not {}", want.name(), want.json());
    }
}

/// A parser with a zone does not take the fast path for RFC 3339.
#[test]
fn the_fast_path_changes_no_answer() {
    let slow = Parser::new("").unwrap().with_zone(|_| 0);
    for sample in ["2024-02-29T23:59:59.25Z", "2026-12-31 10:00:05-05:30", "2262-04-11T23:47:16.854775807"] {
        for place in 0..sample.len() {
            for byte in b' '..=b'~' {
                let mut text = sample.as_bytes().to_vec();
                text[place] = byte;
                let text = String::from_utf8(text).unwrap();
                assert_eq!(time::parse(&text), slow.parse(&text), "{text:?}");
            }
        }
    }
}

#[test]
fn only_a_layout_without_a_year_needs_one() {
    for (format, want) in [("%b %e %T", true), ("%%Y %m-%d", true), ("%D", false), ("%s", false), ("excel", false)] {
        assert_eq!(Parser::new(format).unwrap().needs_year(), want, "{format}");
    }
}
