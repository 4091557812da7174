//! Turns a date and a time of day into nanoseconds since 1970.

use super::cursor::Cursor;
use super::zone::{self, Zone};
use crate::Result;

/// In nanoseconds.
pub const SECOND: i64 = 1_000_000_000;
/// In seconds.
pub const DAY: i64 = 86_400;

pub const OUT_OF_RANGE: &str = "it lies outside the years 1678 to 2261";

/// The parts of a time as they are written. They are not yet checked.
#[derive(Clone, Copy, Default)]
pub struct Civil<'a> {
    pub year: i64,
    pub month: i64,
    pub day: i64,
    /// An ISO 8601 week and a day of it, from Monday. They replace the month and the day.
    pub week: Option<(i64, i64)>,
    /// A day of the year, which replaces the month and the day.
    pub year_day: Option<i64>,
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub nanos: i64,
    pub twelve_hour: bool,
    pub afternoon: bool,
    /// The value of `%s`, which replaces the date and the time of day.
    pub unix: Option<i64>,
    /// In seconds east of UTC.
    pub offset: Option<i64>,
    /// Used only if there is no offset.
    pub zone_name: Option<&'a str>,
}

impl Civil<'_> {
    /// Returns the date as days since 1970, if there is such a date.
    fn days(&self) -> Option<i64> {
        let first_of = |month| first_of_month(self.year, month);
        let (days, exists) = if let Some((week, weekday)) = self.week {
            // A week belongs to the year of its Thursday, and 1970-01-01 was a Thursday.
            let thursday = first_of(1) + (-first_of(1)).rem_euclid(7) + (week - 1) * 7;
            (thursday + weekday - 4, week >= 1 && thursday < first_of(13) && (1..=7).contains(&weekday))
        } else if let Some(day) = self.year_day {
            let days = first_of(1) + day - 1;
            (days, day >= 1 && days < first_of(13))
        } else {
            let days = first_of(self.month) + self.day - 1;
            (days, (1..=12).contains(&self.month) && self.day >= 1 && days < first_of(self.month + 1))
        };
        exists.then_some(days)
    }

    /// Checks the parts, and returns the time in nanoseconds since 1970.
    pub fn instant(&self, zone: Option<&dyn Zone>) -> Result<i64> {
        if let Some(seconds) = self.unix {
            return Ok(to_nanos(seconds, self.nanos).ok_or(OUT_OF_RANGE)?);
        }
        let days = self.days().ok_or("there is no such date")?;
        let hours = if self.twelve_hour { 1..=12 } else { 0..=23 };
        if !hours.contains(&self.hour) || self.minute > 59 || self.second > 60 {
            return Err("there is no such time of day".into());
        }
        let hour = if self.twelve_hour { self.hour % 12 + 12 * i64::from(self.afternoon) } else { self.hour };
        // A leap second becomes the last nanosecond of its minute.
        let (second, nanos) = if self.second == 60 { (59, SECOND - 1) } else { (self.second, self.nanos) };
        let local = days * DAY + hour * 3600 + self.minute * 60 + second;
        let seconds = match (self.offset, self.zone_name) {
            (Some(offset), _) => local - offset,
            (None, Some(name)) => local - zone::offset_of_name(zone, name, local)?,
            (None, None) => zone::to_utc(zone, local),
        };
        Ok(to_nanos(seconds, nanos).ok_or(OUT_OF_RANGE)?)
    }
}

/// Joins seconds since 1970 and the nanoseconds within that second, if the result is in range.
pub fn to_nanos(seconds: i64, nanos: i64) -> Option<i64> {
    const MOST: i64 = i64::MAX / SECOND;
    let time = seconds.wrapping_mul(SECOND).wrapping_add(nanos);
    // In the first and the last second of the range, an overflow shows as a change of sign.
    ((-MOST - 1..=MOST).contains(&seconds) && time ^ seconds >= 0).then_some(time)
}

/// Places a year of two digits from 1969 to 2068, as POSIX does.
pub fn full_year(short: i64) -> i64 {
    1969 + (short + 31) % 100
}

/// Returns days since 1970. It starts each year in March, so that the leap day comes last. Month 13 is
/// January of the next year.
fn first_of_month(year: i64, month: i64) -> i64 {
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    year * 365 + year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400) + (153 * month + 2) / 5 - 719_468
}

/// The fast path for RFC 3339, in UTC if the text names no zone. It returns `None` for any other text.
pub fn rfc3339(text: &[u8]) -> Option<i64> {
    let (start, rest) = text.split_first_chunk::<19>()?;
    if !matches!([start[4], start[7], start[10], start[13], start[16]], [b'-', b'-', b'T' | b' ', b':', b':']) {
        return None;
    }
    let pair = |i: usize, limit: i64| {
        let (tens, ones) = (start[i].wrapping_sub(b'0'), start[i + 1].wrapping_sub(b'0'));
        Some(i64::from(tens) * 10 + i64::from(ones)).filter(|&n| ones < 10 && n < limit)
    };
    let year = pair(0, 100)? * 100 + pair(2, 100)?;
    let days = Civil { year, month: pair(5, 13)?, day: pair(8, 32)?, ..Civil::default() }.days()?;
    let local = days * DAY + pair(11, 24)? * 3600 + pair(14, 60)? * 60 + pair(17, 60)?;

    let mut rest = Cursor(rest);
    let nanos = if rest.take(b".") { rest.fraction()? } else { 0 };
    let offset = if rest.take(b"Z") || !rest.at_sign() { 0 } else { rest.offset(false)? };
    to_nanos(local - offset, nanos).filter(|_| rest.is_empty())
}
