//! Reads times that are numbers.

use super::civil::{DAY, OUT_OF_RANGE, SECOND, to_nanos};
use super::cursor::Cursor;
use super::zone::{self, Zone};
use crate::Result;

pub const DECIMAL_COMMA: &str = "it has a decimal comma: write a decimal point";

pub fn has_decimal_comma(text: &[u8]) -> bool {
    text.iter().filter(|&&byte| byte == b',').count() == 1 && text.iter().all(|byte| b"0123456789,-".contains(byte))
}

/// A number that is kept as its digits, since a float would lose the nanoseconds.
pub struct Decimal<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Decimal<'a> {
    pub fn read(text: &'a [u8]) -> Option<Self> {
        let mut c = Cursor(text);
        let negative = c.sign() < 0;
        let whole = c.digits();
        let fraction = if c.take(b".") { c.digits() } else { &[] };
        let exponent = if c.take(b"eE") { c.sign() * c.number(1, 4)? } else { 0 };
        (whole.len() + fraction.len() > 0 && c.is_empty()).then_some(Decimal { negative, whole, fraction, exponent })
    }

    /// Returns the digits from the first that is not zero, and how many of them come before the point.
    fn significant(&self) -> (impl Iterator<Item = u8>, i64) {
        let digits = self.whole.iter().chain(self.fraction).map(|digit| digit - b'0');
        let zeros = digits.clone().take_while(|&digit| digit == 0).count();
        (digits.skip(zeros), self.whole.len() as i64 - zeros as i64 + self.exponent)
    }

    /// Returns the number times ten to the given power, rounded down, unless that overflows.
    pub fn scaled(&self, power: i64) -> Option<i64> {
        let (mut digits, size) = self.significant();
        // Twenty digits are out of range already.
        let n = (0..(size + power).min(20)).fold(0, |n, _| n * 10 + i128::from(digits.next().unwrap_or(0)));
        if self.negative { -n - i128::from(digits.any(|digit| digit != 0)) } else { n }.try_into().ok()
    }

    /// Returns the place in [`UNITS`] of the unit that the number's size suggests.
    fn unit(&self) -> usize {
        ((self.significant().1 - 9) / 3).clamp(0, 3) as usize
    }

    /// Reads the number as a Unix time in the unit that its size suggests.
    pub fn unix_time(&self) -> Result<i64> {
        self.scaled(UNITS[self.unit()].1).ok_or_else(|| format!("{OUT_OF_RANGE}: check its unit").into())
    }

    /// Returns the Unix format under which the number is a time from 2001 to 2099.
    fn likely_format(&self) -> Option<&'static str> {
        let (name, power) = UNITS[self.unit()];
        (978_307_200..4_102_444_800).contains(&(self.scaled(power)? / SECOND)).then_some(name)
    }

    /// Reads the number as a count of 100 nanoseconds, and returns seconds and nanoseconds.
    fn ticks(&self) -> Option<(i64, i64)> {
        const PER_SECOND: i64 = 10_000_000;
        self.scaled(0).filter(|&n| n >= 0).map(|n| (n / PER_SECOND, n % PER_SECOND * 100))
    }

    /// Reads the number as days, and returns seconds and nanoseconds.
    ///
    /// Few times of day are exact as a decimal fraction of a day, so the result is rounded. It is a whole
    /// second if the number is that second rounded to the decimals that are written, as 0.45833 is
    /// 11:00:00. Otherwise it is the nearest millisecond, as in a spreadsheet.
    fn days(&self) -> Option<(i64, i64)> {
        // This is the greatest power of ten at which every day in range fits an i64.
        const SCALE: i64 = 10_i64.pow(13);
        let n = self.scaled(13)?;
        let exact = n.rem_euclid(SCALE) * 864 / 100; // in nanoseconds
        let decimals = (self.fraction.len() as i64 - self.exponent).clamp(0, 18);
        let tolerance = DAY * SECOND / 2 / 10_i64.pow(decimals as u32);
        let round = |step: i64| (exact + step / 2) / step * step;
        let rounded = if (round(SECOND) - exact).abs() <= tolerance { round(SECOND) } else { round(1_000_000) };
        Some((n.div_euclid(SCALE) * DAY + rounded / SECOND, rounded % SECOND))
    }
}

/// The Unix formats, each with the power of ten that turns its unit into nanoseconds.
const UNITS: [(&str, i64); 4] = [("unix_s", 9), ("unix_ms", 6), ("unix_us", 3), ("unix_ns", 0)];

// The day from which each format counts, in seconds since 1970.
const EXCEL_EPOCH: i64 = -25_569 * DAY; // 1899-12-30
const FILETIME_EPOCH: i64 = -134_774 * DAY; // 1601-01-01
const DOTNET_EPOCH: i64 = -719_162 * DAY; // 0001-01-01

/// Excel counts a 29 February 1900 that never was, and other spreadsheets do not. They agree from 1 March 1900 on.
const FIRST_EXCEL_DAY: i64 = 61;
const EARLY_EXCEL: &str =
    "a spreadsheet's date must be at least 61, which is 1900-03-01; one below 1 is a time of day without a date";

/// A format that has a name.
pub struct NumberFormat {
    name: String,
    kind: Kind,
}

enum Kind {
    Unix { power: i64 },
    UnixDays,
    Excel,
    DotnetTicks,
    Filetime,
}

impl NumberFormat {
    pub fn named(name: &str) -> Result<Self> {
        let kind = match (name, UNITS.iter().find(|(unit, _)| *unit == name)) {
            (_, Some(&(_, power))) => Kind::Unix { power },
            ("unix_days", _) => Kind::UnixDays,
            ("excel", _) => Kind::Excel,
            ("dotnet_ticks", _) => Kind::DotnetTicks,
            ("filetime", _) => Kind::Filetime,
            _ => Err(format!(
                "\"{name}\" is not a time format: for RFC 3339, leave the format out. The formats are unix_s, unix_ms, \
                 unix_us, unix_ns, unix_days, excel, dotnet_ticks, filetime and strftime layouts such as \
                 \"%d/%m/%Y %H:%M:%S\""
            ))?,
        };
        Ok(NumberFormat { name: name.into(), kind })
    }

    pub fn parse(&self, text: &[u8], zone: Option<&dyn Zone>) -> Result<i64> {
        let number = match Decimal::read(text) {
            Some(number) => number,
            None if has_decimal_comma(text) => return Err(DECIMAL_COMMA.into()),
            None => return Err(format!("the time format {} needs a number", self.name).into()),
        };
        let since = |epoch: i64, zone, elapsed: Option<(i64, i64)>| {
            elapsed.and_then(|(seconds, nanos)| to_nanos(zone::to_utc(zone, epoch + seconds), nanos))
        };
        let time = match self.kind {
            Kind::Unix { power } => number.scaled(power),
            Kind::UnixDays => since(0, zone, number.days()),
            Kind::Excel => match number.days() {
                Some((seconds, _)) if seconds < FIRST_EXCEL_DAY * DAY => return Err(EARLY_EXCEL.into()),
                elapsed => since(EXCEL_EPOCH, zone, elapsed),
            },
            Kind::DotnetTicks => since(DOTNET_EPOCH, zone, number.ticks()),
            Kind::Filetime => since(FILETIME_EPOCH, None, number.ticks()),
        };
        time.ok_or_else(|| {
            let hint = number.likely_format().map(|likely| format!("; its size suggests the format {likely}"));
            format!("in the time format {} {OUT_OF_RANGE}{}", self.name, hint.unwrap_or_default()).into()
        })
    }
}
