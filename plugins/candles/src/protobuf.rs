//! Reads the message of trade.proto. Fields that it does not know are skipped.

use wasmark::Result;

use crate::Trade;

enum Field<'a> {
    Varint(u64),
    Double(f64),
    Bytes(&'a [u8]),
    Fixed32,
}

fn varint(src: &mut &[u8]) -> Option<u64> {
    let length = src.iter().take(10).position(|&byte| byte < 0x80)? + 1;
    Some(src.split_off(..length)?.iter().rfold(0, |n, byte| n << 7 | u64::from(byte & 0x7f)))
}

fn field<'a>(src: &mut &'a [u8]) -> Option<(u64, Field<'a>)> {
    let tag = varint(src)?;
    let value = match tag & 7 {
        0 => Field::Varint(varint(src)?),
        1 => Field::Double(f64::from_le_bytes(src.split_off(..8)?.try_into().ok()?)),
        2 => {
            let length = varint(src)?.try_into().ok()?;
            Field::Bytes(src.split_off(..length)?)
        }
        5 => src.split_off(..4).map(|_| Field::Fixed32)?,
        _ => return None,
    };
    Some((tag >> 3, value))
}

const MALFORMED: &str = "the message is neither a JSON object nor a Trade in Protobuf";

pub fn trade(mut message: &[u8]) -> Result<Trade<'_>> {
    let (mut symbol, mut time, mut price, mut quantity) = ("", None, 0.0, 0.0);
    while !message.is_empty() {
        match field(&mut message).ok_or(MALFORMED)? {
            (1, Field::Bytes(text)) => symbol = str::from_utf8(text).map_err(|_| "the symbol is not UTF-8")?,
            (2, Field::Bytes(stamp)) => time = Some(timestamp(stamp)?),
            (3, Field::Double(number)) => price = number,
            (4, Field::Double(number)) => quantity = number,
            (0..=4, _) => return Err(MALFORMED.into()),
            _ => {}
        }
    }
    Ok(Trade { symbol: symbol.into(), time: time.ok_or("the trade has no time")?, price, quantity })
}

fn timestamp(mut message: &[u8]) -> Result<i64> {
    let (mut seconds, mut nanos) = (0, 0);
    while !message.is_empty() {
        match field(&mut message).ok_or(MALFORMED)? {
            (1, Field::Varint(n)) => seconds = n as i64,
            (2, Field::Varint(n @ ..1_000_000_000)) => nanos = n as i64,
            (0..=2, _) => return Err(MALFORMED.into()),
            _ => {}
        }
    }
    let time = seconds.checked_mul(1_000_000_000).and_then(|whole| whole.checked_add(nanos));
    Ok(time.ok_or("the time is outside the years 1678 to 2261: check that its unit is seconds")?)
}
