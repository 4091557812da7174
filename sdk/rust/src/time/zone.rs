//! Turns local times into UTC.

use super::civil::DAY;
use crate::Result;

/// The rules of a time zone. This crate has no zone database, so the plugin supplies them, by hand or from
/// a crate such as `jiff`. Any function from seconds since 1970 to an offset is a zone, so `|_| 3600` is UTC+1.
pub trait Zone {
    /// Returns the offset, in seconds east of UTC, that is in force at these seconds since 1970.
    fn offset(&self, seconds: i64) -> i32;

    /// Reports whether `name` is the zone's name, such as `America/Chicago`, or its abbreviation at these
    /// seconds since 1970, such as `CST`. That settles a time that has such a name and no offset.
    fn has_name(&self, name: &str, seconds: i64) -> bool {
        let _ = (name, seconds);
        false
    }
}

impl<F: Fn(i64) -> i32> Zone for F {
    fn offset(&self, seconds: i64) -> i32 {
        self(seconds)
    }
}

/// These are read without a zone. Their offsets are in minutes east of UTC. PST is as RFC 2822 defines
/// it, although the Philippines use it too.
#[rustfmt::skip]
const ABBREVIATIONS: [(&str, i16); 35] = [
    ("UTC", 0), ("GMT", 0), ("Etc/UTC", 0),
    ("WET", 0), ("WEST", 60), ("CET", 60), ("CEST", 120), ("EET", 120), ("EEST", 180),
    ("EST", -300), ("EDT", -240), ("MST", -420), ("MDT", -360), ("PST", -480), ("PDT", -420),
    ("AKST", -540), ("AKDT", -480), ("HST", -600),
    ("WAT", 60), ("CAT", 120), ("SAST", 120), ("EAT", 180),
    ("PKT", 300), ("WIB", 420), ("HKT", 480), ("SGT", 480), ("JST", 540), ("KST", 540),
    ("AWST", 480), ("ACST", 570), ("ACDT", 630), ("AEST", 600), ("AEDT", 660), ("NZST", 720), ("NZDT", 780),
];

/// Turns local seconds into seconds since 1970.
pub fn to_utc(zone: Option<&dyn Zone>, local: i64) -> i64 {
    let Some(zone) = zone else { return local };
    let offset_at = |seconds| i64::from(zone.offset(seconds));
    let (before, after) = (offset_at(local - DAY), offset_at(local + DAY));
    let changed = before != after && offset_at(local - before) != before && offset_at(local - after) == after;
    local - if changed { after } else { before }
}

/// Returns the offset, in seconds, that a zone's name or abbreviation means at a local time.
pub fn offset_of_name(zone: Option<&dyn Zone>, name: &str, local: i64) -> Result<i64> {
    if let Some(zone) = zone {
        // The days before and after settle a time near a change of the clocks. The half years settle an
        // abbreviation for winter that is written in summer.
        let at = to_utc(Some(zone), local);
        let mut times = [0, 1, -1, 182, -182].into_iter().map(|days| at + days * DAY);
        if let Some(seconds) = times.find(|&seconds| zone.has_name(name, seconds)) {
            return Ok(zone.offset(seconds).into());
        }
    }
    if let Some(&(_, minutes)) = ABBREVIATIONS.iter().find(|(known, _)| *known == name) {
        return Ok(i64::from(minutes) * 60);
    }
    let problem = match name {
        "CST" | "CDT" | "IST" | "BST" | "AST" => "is ambiguous",
        _ => "comes without an offset",
    };
    Err(format!("the zone \"{name}\" {problem}: set a time zone that has this name, or write an offset").into())
}
