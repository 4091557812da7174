use wasmark::testing::Host;

use super::*;

fn json(time: u32, price: f64, quantity: f64) -> String {
    format!(r#"{{"symbol":"A","time":{time},"price":"{price}","quantity":{quantity}}}"#)
}

#[test]
fn open_and_close_go_by_time_and_then_by_position() -> Result<()> {
    let mut host = Host::<Candles>::open("{}")?;
    let trades = [json(2, 9.0, 0.1), json(1, 5.0, 0.2), json(1, 4.0, 1e15), json(2, 7.0, 1e-8)];
    let want = r#"{"open":5,"high":9,"low":4,"close":7,"volume":1000000000000000.30000001,"trades":4}"#;
    assert_eq!(host.results(&trades)?["A"], want);

    let mut merged = Vec::new();
    for trade in trades {
        let events = host.extract(trade)?;
        let part = host.add(&[], &events)?;
        merged = host.merge(&[&merged, &part])?;
    }
    assert_eq!(host.finish("A", 0..1, &merged)?, want);
    Ok(())
}

#[test]
fn protobuf_gives_what_json_gives() -> Result<()> {
    let mut host = Host::<Candles>::open(r#"{"symbol":"s","time":"T","price":"p","quantity":"q"}"#)?;
    let (unknown, known) = (b"\x28\x01\x35abcd\x3a\x01x", b"\x0a\x01A\x12\x05\x08\xac\x02\x10\x05");
    let trade = [&unknown[..], known, b"\x19", &2.5f64.to_le_bytes(), b"\x21", &10f64.to_le_bytes()].concat();
    assert_eq!(host.extract(&trade)?[0].time, 300_000_000_005);
    assert_eq!(host.results(&[&trade])?, host.results(&[r#" {"s":"A","T":300,"p":2.5,"q":10}"#])?);
    assert!((0..trade.len()).all(|end| host.extract(&trade[..end]).is_err()));
    Ok(())
}

#[test]
fn bad_trades_are_rejected() -> Result<()> {
    let mut host = Host::<Candles>::open("{}")?;
    for (trade, want) in [
        (json(1, 1.0, 0.0), "quantity is 0"),
        (json(1, 1.0, 1e15 + 1.0), "at most 1e15"),
        (json(1, f64::NAN, 1.0), "price"),
        ("\x18\x01".into(), "neither"),
    ] {
        assert!(host.extract(&trade).unwrap_err().message.contains(want), "{trade}");
    }
    Ok(())
}
