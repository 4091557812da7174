//! Reads the times in records, in the same forms as the Go SDK.
//!
//! A time is returned as nanoseconds since 1970, which covers 1677-09-21 to 2262-04-11. Digits beyond
//! a nanosecond are dropped, which gives the earlier time. [`parse`] needs no format. Use a [`Parser`]
//! for a format or a zone.

mod civil;
mod cursor;
mod layout;
mod number;
mod strftime;
mod text;
mod zone;

use crate::{Result, words};
use civil::{DAY, SECOND};
use layout::Layout;
use number::{Decimal, NumberFormat};
pub use zone::Zone;

/// Reads a time in a form that has only one reading. A time that names no zone is in UTC.
///
/// That covers RFC 3339, ISO 8601, dates with English month names, and what common languages and logs
/// print. A number is a Unix time whose unit follows from its size: seconds below 1e11, milliseconds
/// below 1e14, microseconds below 1e17, and then nanoseconds.
pub fn parse(text: &str) -> Result<i64> {
    match whole(text).or_else(|| civil::rfc3339(text.as_bytes())) {
        Some(nanos) => Ok(nanos),
        None => detect(text, None),
    }
}

/// The fast path for whole Unix numbers. It returns what [`parse`] returns, or `None` to leave the text to it.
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

fn detect(text: &str, zone: Option<&dyn Zone>) -> Result<i64> {
    let text = text.trim().as_bytes();
    match Decimal::read(text) {
        Some(number) => number.unix_time(),
        None => text::parse(text, zone),
    }
}

/// Reads times of one format. Make it once, in [`Plugin::configure`](crate::Plugin::configure).
///
/// ```
/// use wasmark::time::{self, Parser};
///
/// let india = Parser::new("%d/%m/%Y %H:%M")?.with_zone(|_| 19_800);
/// assert_eq!(india.parse("01/03/2026 15:30")?, time::parse("2026-03-01T10:00:00Z")?);
///
/// let syslog = Parser::new("%b %e %H:%M:%S")?;
/// let arrival = time::parse("2027-01-01T00:00:01Z")?;
/// assert_eq!(syslog.parse_near("Dec 31 23:59:59", arrival)?, time::parse("2026-12-31T23:59:59Z")?);
/// # Ok::<(), wasmark::Error>(())
/// ```
pub struct Parser {
    format: Format,
    zone: Option<Box<dyn Zone>>,
}

enum Format {
    Detect,
    Number(NumberFormat),
    Layout(Layout),
}

impl Parser {
    /// Returns a parser for one of these formats. A time that names no zone is in UTC.
    ///
    /// - `""` reads what [`parse`] reads.
    /// - `unix_s`, `unix_ms`, `unix_us` and `unix_ns` read a Unix time in that unit.
    /// - `unix_days` reads days since 1970-01-01.
    /// - `excel` reads a spreadsheet's serial date, which is days since 1899-12-30.
    /// - `dotnet_ticks` reads .NET ticks, which are 100 ns each since 0001-01-01.
    /// - `filetime` reads a Windows FILETIME, which is 100 ns each since 1601-01-01 UTC.
    /// - A strftime layout is made of `%Y %y %m %b %B %d %e %j %a %A %H %I %p %M %S %f %s %z %Z %F %D %T %R %%`.
    ///   One with a likely mistake, such as `%H:%m`, is refused.
    pub fn new(format: &str) -> Result<Parser> {
        let format = match format {
            "" => Format::Detect,
            _ if format.contains('%') => Format::Layout(Layout::compile(format)?),
            _ => Format::Number(NumberFormat::named(format)?),
        };
        Ok(Parser { format, zone: None })
    }

    /// Sets the zone of times that name none. That includes `unix_days`, `excel` and `dotnet_ticks`.
    ///
    /// A local time that occurs twice is the earlier one. One that the clocks skip is read with the
    /// offset from before the change.
    #[must_use]
    pub fn with_zone(self, zone: impl Zone + 'static) -> Parser {
        Parser { zone: Some(Box::new(zone)), ..self }
    }

    /// Reports whether the format is a layout without a year. Only [`Parser::parse_near`] can read such a time.
    pub fn needs_year(&self) -> bool {
        matches!(&self.format, Format::Layout(layout) if !layout.has_year)
    }

    /// Reads a time. Spaces around it are ignored. An error says what is wrong, but does not quote the text.
    pub fn parse(&self, text: &str) -> Result<i64> {
        let zone = self.zone.as_deref();
        match &self.format {
            Format::Detect if zone.is_none() => parse(text),
            Format::Detect => whole(text).map_or_else(|| detect(text, zone), Ok),
            Format::Number(format) => format.parse(text.trim().as_bytes(), zone),
            Format::Layout(layout) if layout.has_year => strftime::read(layout, text)?.instant(zone),
            Format::Layout(layout) => {
                Err(layout::refusal(&layout.format, "has no year, and there is no arrival time to take it from"))
            }
        }
    }

    /// Is like [`Parser::parse`], but a time without a year takes the year that puts it nearest to `near`,
    /// and the earlier of two that are equally near. `near` is usually the record's arrival time.
    pub fn parse_near(&self, text: &str, near: i64) -> Result<i64> {
        const MEAN_YEAR: i64 = 31_556_952;
        // A time that is this close is nearer than the same date in any other year.
        const CLOSE_ENOUGH: u64 = (180 * DAY * SECOND) as u64;
        // The guess can be one year off at New Year, and the nearest 29 February can be four years away.
        const MOST_YEARS: i64 = 5;

        let written = match &self.format {
            Format::Layout(layout) if !layout.has_year => strftime::read(layout, text)?,
            _ => return self.parse(text),
        };
        let in_year = |year| civil::Civil { year, ..written }.instant(self.zone.as_deref());
        let guess = 1970 + (near / SECOND).div_euclid(MEAN_YEAR);
        match in_year(guess) {
            Ok(time) if time.abs_diff(near) < CLOSE_ENOUGH => Ok(time),
            first => {
                let times = (guess - MOST_YEARS..=guess + MOST_YEARS).filter_map(|year| in_year(year).ok());
                times.min_by_key(|time| time.abs_diff(near)).map_or(first, Ok)
            }
        }
    }
}
