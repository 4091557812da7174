//! Reads the forms that need no format.
//!
//! Each is an optional weekday, a date, an optional time of day and an optional zone. A date either starts
//! with a year of four digits or names its month, so day and month are never guessed.

use super::civil::{Civil, OUT_OF_RANGE, full_year};
use super::cursor::Cursor;
use super::number::{DECIMAL_COMMA, Decimal, has_decimal_comma};
use super::zone::Zone;
use crate::Result;

const NOT_A_TIME: &str = "not a time: write RFC 3339, such as 2026-03-01T10:00:00Z, or a Unix number";
const DAY_OR_MONTH: &str = "day and month are never guessed: set a time format such as \"%d/%m/%Y %H:%M:%S\"";
const SHORT_YEAR: &str = "a year of two digits could also be the day: set a time format such as \"%d-%b-%y %H:%M:%S\"";
const NO_YEAR: &str = "it has no year: set a time format such as \"%b %e %H:%M:%S\"";
const NO_DATE: &str = "it is a time of day without a date";

/// Reads a trimmed text that is not a number.
pub fn parse(text: &[u8], zone: Option<&dyn Zone>) -> Result<i64> {
    // Apache's logs put the time in brackets.
    let text = if let [b'[', inner @ .., b']'] = text { inner } else { text };
    if let [b'/' | b'\\', ..] = text {
        return Ok(dotnet_date(Cursor(text)).ok_or(NOT_A_TIME)?.scaled(6).ok_or(OUT_OF_RANGE)?);
    }
    let mut reader = Reader { c: Cursor(text), time: Civil::default(), year_digits: 0, has_weekday: false };
    reader.read().ok_or_else(|| explain(text))?;
    match reader.year_digits {
        0 => Err(NO_YEAR.into()),
        // RFC 822 and RFC 850 put the day first. Their times have a weekday, or else a space after the day and a zone.
        2 if !(reader.has_weekday || reader.has_zone() && text[..3].contains(&b' ')) => Err(SHORT_YEAR.into()),
        _ => reader.time.instant(zone),
    }
}

/// Says why `Reader` could not read a text.
fn explain(text: &[u8]) -> &'static str {
    let starts_with = |separators: &[u8], numbers| {
        let mut c = Cursor(text);
        (0..numbers).all(|_| c.number(1, 2).is_some() && c.take(separators))
    };
    if has_decimal_comma(text) {
        DECIMAL_COMMA
    } else if starts_with(b"/.-", 2) {
        DAY_OR_MONTH
    } else if starts_with(b":", 1) && text.iter().all(|byte| b"0123456789:., APMapm".contains(byte)) {
        NO_DATE
    } else {
        NOT_A_TIME
    }
}

/// Reads `/Date(1772359205000+0100)/`. The number is milliseconds in UTC, whatever the offset is.
fn dotnet_date(mut c: Cursor<'_>) -> Option<Decimal<'_>> {
    while c.take(b"\\/") {}
    c.literal("Date(").then_some(())?;
    let start = c.0;
    let length = usize::from(c.take(b"-")) + c.digits().len();
    if c.at_sign() {
        c.offset(false)?;
    }
    c.expect(b")")?;
    while c.take(b"\\/") {}
    Decimal::read(&start[..length]).filter(|_| c.is_empty())
}

struct Reader<'a> {
    c: Cursor<'a>,
    time: Civil<'a>,
    /// 0 until the year is read.
    year_digits: usize,
    has_weekday: bool,
}

impl Reader<'_> {
    fn read(&mut self) -> Option<()> {
        self.has_weekday = self.c.at_letter() && self.c.weekday().is_some();
        if self.has_weekday {
            self.c.take(b".");
            self.c.take(b",");
            self.c.spaces();
        }
        let (digits, _) = self.c.digits_ahead();
        if digits >= 4 {
            self.year_first()?;
        } else {
            self.day_and_month()?;
            self.year_after_month()?;
        }
        let after_t = matches!(self.c.peek(), b'T' | b't');
        if self.clock_separator(digits == "20260301".len()) {
            self.clock(after_t)?;
        }
        self.zone()?;
        // C's asctime and Unix's date put the year last.
        if self.year_digits == 0 && self.c.spaces() {
            self.year(4)?;
            self.zone()?;
        }
        self.c.is_empty().then_some(())
    }

    fn year(&mut self, digits: usize) -> Option<()> {
        let year = self.c.number(digits, digits)?;
        self.time.year = if digits == 2 { full_year(year) } else { year };
        self.year_digits = digits;
        Some(())
    }

    /// Reads `2026-03-01`, `2026-Mar-01`, `2026-W09-7` and `2026-060`, and ISO 8601's forms of them without hyphens.
    fn year_first(&mut self) -> Option<()> {
        self.year(4)?;
        let separator = self.c.peek();
        let separated = self.c.take(b"-/.: ");
        let iso = !separated || separator == b'-';
        let (digits, _) = self.c.digits_ahead();
        if iso && self.c.take(b"W") {
            let week = self.c.number(2, 2)?;
            if separated {
                self.c.expect(b"-")?;
            }
            self.time.week = Some((week, self.c.number(1, 1)?));
        } else if iso && digits == 3 {
            self.time.year_day = self.c.number(3, 3);
        } else if separated {
            self.time.month = if digits > 0 { self.c.number(1, 2)? } else { self.month_name()? };
            self.c.expect(&[separator])?;
            self.time.day = self.c.number(1, 2)?;
        } else {
            (self.time.month, self.time.day) = (self.c.number(2, 2)?, self.c.number(2, 2)?);
        }
        Some(())
    }

    /// Reads `1 March`, `01-Mar`, `01MAR`, `Mar. 1` and `March 1st`.
    fn day_and_month(&mut self) -> Option<()> {
        if self.c.at_digit() {
            self.time.day = self.day()?;
            self.date_separator();
            self.time.month = self.month_name()?;
            return Some(());
        }
        self.time.month = self.month_name()?;
        self.date_separator();
        self.time.day = self.day()?;
        (!self.c.at_digit()).then_some(())
    }

    fn day(&mut self) -> Option<i64> {
        let day = self.c.number(1, 2)?;
        let _ = self.c.word("st") || self.c.word("nd") || self.c.word("rd") || self.c.word("th");
        Some(day)
    }

    fn month_name(&mut self) -> Option<i64> {
        let month = self.c.month()?;
        if month == 9 {
            self.c.word("t"); // Sept
        }
        Some(month)
    }

    fn date_separator(&mut self) {
        self.c.take(b"-/.,");
        self.c.spaces();
    }

    /// Reads the year after a day and a month. It takes nothing if the time of day comes first.
    fn year_after_month(&mut self) -> Option<()> {
        let start = self.c;
        self.date_separator();
        match self.c.digits_ahead() {
            (4, _) => self.year(4)?,
            (2, next) if next != b':' => self.year(2)?,
            _ => self.c = start,
        }
        Some(())
    }

    /// Takes what stands between the date and the time of day. It returns false if no time of day follows.
    fn clock_separator(&mut self, compact_date: bool) -> bool {
        let mut c = self.c;
        if compact_date && c.take(b"-") {
            // FIX writes 20260301-10:00:05. Without seconds, the hyphen could be an offset's sign.
            let (digits, next) = c.digits_ahead();
            if digits != 6 && (next != b':' || c.0.len() < "10:00:05".len()) {
                return false;
            }
        } else if !c.take(b"Tt_:") {
            c.take(b",");
            if c.spaces() && (c.word("at") || c.take(b"@")) {
                c.spaces();
            }
        }
        let found = c.0.len() < self.c.0.len() && c.at_digit();
        if found {
            self.c = c;
        }
        found
    }

    /// Reads `10:00`, `10:00:05.25`, `1000` and `100005.25`, with or without AM or PM. An hour alone needs
    /// AM or PM, or a T before it.
    fn clock(&mut self, after_t: bool) -> Option<()> {
        let (digits, _) = self.c.digits_ahead();
        self.time.hour = self.c.number(1, 2)?;
        let colons = self.c.take(b":");
        let has_minutes = colons || digits == 4 || digits == 6;
        if has_minutes {
            self.time.minute = self.c.number(2, 2)?;
        }
        if digits == 6 || colons && self.c.take(b":") {
            self.time.second = self.c.number(2, 2)?;
            if self.c.take(b".,") {
                self.time.nanos = self.c.fraction()?;
            }
        }
        self.half_of_day();
        (!self.c.at_digit() && (has_minutes || self.time.twelve_hour || after_t && digits == 2)).then_some(())
    }

    fn half_of_day(&mut self) {
        let mut c = self.c;
        c.spaces();
        let afternoon = matches!(c.peek(), b'P' | b'p');
        if c.take(b"AaPp") && (c.word("m") || c.word(".m.")) && !c.at_letter() {
            (self.c, self.time.twelve_hour, self.time.afternoon) = (c, true, afternoon);
        }
    }

    fn has_zone(&self) -> bool {
        self.time.offset.is_some() || self.time.zone_name.is_some()
    }

    /// Reads an offset, a zone's name, or both. It takes nothing if neither comes next, or if the zone is already known.
    fn zone(&mut self) -> Option<()> {
        if self.has_zone() || self.c.is_empty() {
            return Some(());
        }
        let start = self.c;
        self.c.spaces();
        if self.c.at_sign() {
            self.offset(false)?;
        } else if self.c.word("utc") || self.c.word("ut") || self.c.word("gmt") {
            self.time.offset = Some(0);
            self.offset(true)?;
        } else if self.c.take(b"Zz") {
            self.time.offset = Some(0);
        } else {
            let bracketed = self.c.take(b"[");
            self.time.zone_name = self.c.zone_name();
            if self.time.zone_name.is_none() {
                self.c = start;
                return Some(());
            }
            if bracketed {
                self.c.expect(b"]")?;
            }
            self.offset(false)?;
        }
        self.time.offset.map_or(Some(()), |offset| self.skip_zone_remarks(offset))
    }

    /// Reads an offset, which may have seconds. It takes nothing if there is none.
    fn offset(&mut self, short_hour: bool) -> Option<()> {
        let mut c = self.c;
        c.spaces();
        if c.at_sign() {
            let sign = if c.peek() == b'-' { -1 } else { 1 };
            let offset = c.offset(short_hour)?;
            let seconds = if c.take(b":") { c.number(2, 2).filter(|&seconds| seconds < 60)? } else { 0 };
            (self.c, self.time.offset) = (c, Some(offset + sign * seconds));
        }
        Some(())
    }

    /// Takes what may follow an offset and does not change the time: Java's `[Europe/Paris]`, JavaScript's
    /// `(Central European Standard Time)`, and Go's `CET` or `+04` and its monotonic clock reading `m=+0.25`.
    fn skip_zone_remarks(&mut self, offset: i64) -> Option<()> {
        loop {
            let mut c = self.c;
            let spaced = c.spaces();
            if spaced && c.at_sign() {
                c.offset(false).filter(|&again| again == offset)?;
            } else if spaced && c.literal("m=") {
                Decimal::read(c.0)?;
                c = Cursor(&[]);
            } else if !(c.enclosed(b'[', b']') || c.enclosed(b'(', b')') || spaced && c.zone_name().is_some()) {
                return Some(());
            }
            self.c = c;
        }
    }
}
