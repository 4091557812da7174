//! Reads times as records spell them.

use crate::{Result, words};

const NOT_A_TIME: &str = "not a time: write RFC 3339, such as 2026-03-01T10:00:00Z, or a Unix number";
const SECOND: i128 = 1_000_000_000;

/// Returns nanoseconds since 1970, which covers 1677-09-21 to 2262-04-11, rounded down.
///
/// It reads RFC 3339 and its everyday variants, in UTC if they name no zone, and Unix numbers, whose
/// unit is told from their size: seconds below 1e11, milliseconds below 1e14, microseconds below
/// 1e17, and then nanoseconds.
pub fn parse(text: &str) -> Result<i64> {
    if let Some(nanos) = whole(text) {
        return Ok(nanos);
    }
    let text = text.trim().as_bytes();
    let nanos = match text {
        [b'0'..=b'9', _, _, b'0'..=b'9', b'-' | b'/', ..] => civil(Cursor(text)),
        _ => unix(Cursor(text)),
    };
    nanos.ok_or(NOT_A_TIME)?.try_into().map_err(|_| "outside the years 1678 to 2261: check its unit".into())
}

/// Is a short way to what [`parse`] gives for most Unix numbers, and gives nothing for the rest.
#[inline(always)]
pub(crate) fn whole(text: &str) -> Option<i64> {
    const MOST: i64 = i64::MAX / 1_000_000_000;
    match words::natural(text.as_bytes())? {
        n @ ..MOST => Some(n.wrapping_mul(1_000_000_000)),
        n @ 100_000_000_000.. if n < MOST * 1000 => Some(n.wrapping_mul(1_000_000)),
        n @ 100_000_000_000_000.. if n < MOST * 1_000_000 => Some(n.wrapping_mul(1000)),
        _ => None,
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, any: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| any.iter().any(|byte| byte == *first))?;
        self.0 = rest;
        Some(first)
    }

    fn sign(&mut self) -> Option<i64> {
        self.take(b"+-").map(|sign| if sign == b'-' { -1 } else { 1 })
    }

    fn digits(&mut self, most: usize) -> &'a [u8] {
        let digits;
        (digits, self.0) = self.0.split_at(self.0.iter().take(most).take_while(|c| c.is_ascii_digit()).count());
        digits
    }

    fn number(&mut self, fewest: usize, most: usize, greatest: i64) -> Option<i64> {
        let digits = self.digits(most);
        let n = digits.iter().fold(0, |n, digit| n * 10 + i64::from(digit - b'0'));
        (digits.len() >= fewest && n <= greatest).then_some(n)
    }
}

/// Reads the first `count` digits as a number, with zeros for those that are not there.
fn leading(digits: &mut impl Iterator<Item = u8>, count: i64) -> i128 {
    (0..count).fold(0, |n, _| n * 10 + i128::from(digits.next().unwrap_or(b'0') - b'0'))
}

/// Works on the digits, since a float would lose the nanoseconds.
fn unix(mut c: Cursor) -> Option<i128> {
    let sign = c.sign().unwrap_or(1);
    let whole = c.digits(usize::MAX);
    let fraction = c.take(b".").map_or(&[][..], |_| c.digits(usize::MAX));
    let exponent = if c.take(b"eE").is_some() { c.sign().unwrap_or(1) * c.number(1, 4, 9999)? } else { 0 };
    if whole.len() + fraction.len() == 0 || !c.0.is_empty() {
        return None;
    }
    let digits = whole.iter().chain(fraction).copied();
    let zeros = digits.clone().take_while(|&digit| digit == b'0').count();
    let size = whole.len() as i64 - zeros as i64 + exponent;
    let to_nanos = 9 - 3 * ((size - 9) / 3).clamp(0, 3);
    let mut digits = digits.skip(zeros);
    // Twenty digits are out of range already.
    let nanos = leading(&mut digits, (size + to_nanos).min(20));
    Some(if sign < 0 { -nanos - i128::from(digits.any(|digit| digit != b'0')) } else { nanos })
}

fn civil(mut c: Cursor) -> Option<i128> {
    let year = c.number(4, 4, 9999)?;
    let separator = c.take(b"-/")?;
    let month = c.number(1, 2, 12)?;
    c.take(&[separator])?;
    let day = c.number(1, 2, 31)?;
    if month == 0 || day == 0 || days(year, month, day) >= days(year + month / 12, month % 12 + 1, 1) {
        return None;
    }
    let (mut seconds, mut nanos) = (days(year, month, day) * 86_400, 0);
    if c.take(b"Tt ").is_some() {
        seconds += c.number(1, 2, 23)? * 3600;
        c.take(b":")?;
        seconds += c.number(2, 2, 59)? * 60;
        if c.take(b":").is_some() {
            let second = c.number(2, 2, 60)?;
            if c.take(b".,").is_some() {
                let fraction = Some(c.digits(usize::MAX)).filter(|digits| !digits.is_empty())?;
                nanos = leading(&mut fraction.iter().copied(), 9);
            }
            // A leap second is its minute's last nanosecond.
            nanos = (i128::from(second) * SECOND + nanos).min(60 * SECOND - 1);
        }
    }
    Some(i128::from(seconds - offset(c)?) * SECOND + nanos)
}

fn offset(mut c: Cursor) -> Option<i64> {
    c.take(b" ");
    if matches!(c.0, b"" | b"Z" | b"z" | b"UTC" | b"GMT") {
        return Some(0);
    }
    let (sign, hours) = (c.sign()?, c.number(2, 2, 23)?);
    let minutes = if c.take(b":").is_some() || !c.0.is_empty() { c.number(2, 2, 59)? } else { 0 };
    c.0.is_empty().then_some(sign * (hours * 3600 + minutes * 60))
}

/// Counts from 1970. Years start in March here, so that a leap day comes last.
fn days(year: i64, month: i64, day: i64) -> i64 {
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    year * 365 + year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400) + (153 * month + 2) / 5 + day
        - 719_469
}
