//! Reads a text by a strftime layout.

use super::civil::{Civil, full_year};
use super::cursor::Cursor;
use super::layout::{Directive, END, Layout, NUMERIC, OPTIONAL_FRACTION};
use super::number::Decimal;
use crate::Result;

pub fn read<'a>(layout: &Layout, text: &'a str) -> Result<Civil<'a>> {
    let text = text.trim().as_bytes();
    let mut reader = Reader { text, c: Cursor(text), time: Civil::default() };
    match reader.read(&layout.directives) {
        Some(()) => Ok(reader.time),
        None => Err(format!("it does not fit the time format \"{}\"", layout.format).into()),
    }
}

struct Reader<'a> {
    text: &'a [u8],
    c: Cursor<'a>,
    time: Civil<'a>,
}

impl Reader<'_> {
    fn read(&mut self, directives: &[Directive]) -> Option<()> {
        for (i, directive) in directives.iter().enumerate() {
            self.literal(directive.before.as_bytes(), i == 0, directive.letter == END)?;
            if let Some(next) = directives.get(i + 1) {
                self.directive(directive.letter, next)?;
            }
        }
        self.c.is_empty().then_some(())
    }

    /// One space matches several. The text is trimmed, so a space at either end of the layout needs no match.
    fn literal(&mut self, literal: &[u8], starts_layout: bool, ends_layout: bool) -> Option<()> {
        let optional_space = |i| if i == 0 { starts_layout } else { literal[i - 1] == b' ' };
        let mut bytes = literal.iter().enumerate();
        let fits = bytes.all(|(i, &byte)| match byte {
            b' ' => self.c.spaces() || optional_space(i) || ends_layout && i + 1 == literal.len(),
            _ => self.c.take(&[byte]),
        });
        fits.then_some(())
    }

    fn directive(&mut self, letter: u8, next: &Directive) -> Option<()> {
        let digits_follow = next.before.is_empty() && next.is(NUMERIC);
        match letter {
            b'Y' => self.time.year = self.c.number(4, 4)?,
            b'y' => self.time.year = full_year(self.c.number(2, 2)?),
            b'm' => self.time.month = self.padded_number(2, digits_follow)?,
            b'b' | b'B' => self.time.month = self.c.month()?,
            b'd' => self.time.day = self.padded_number(2, digits_follow)?,
            b'e' => {
                self.c.take(b" ");
                self.time.day = self.c.number(1, 2)?;
            }
            b'j' => self.time.year_day = Some(self.padded_number(3, digits_follow)?),
            b'a' | b'A' => _ = self.c.weekday()?,
            b'H' | b'I' => {
                self.time.hour = self.padded_number(2, digits_follow)?;
                self.time.twelve_hour = letter == b'I';
            }
            b'p' => {
                self.time.afternoon = self.c.word("pm");
                (self.time.afternoon || self.c.word("am")).then_some(())?;
            }
            b'M' => self.time.minute = self.padded_number(2, digits_follow)?,
            b'S' => self.time.second = self.padded_number(2, digits_follow)?,
            b'f' => self.time.nanos = self.c.fraction()?,
            OPTIONAL_FRACTION if self.c.take(b".") => self.time.nanos = self.c.fraction()?,
            b's' => self.time.unix = Some(Decimal::read(self.c.digits())?.scaled(0)?),
            b'z' | b'Z' => self.zone(next.before.starts_with(' ') || next.before.is_empty() && next.letter == END)?,
            b'%' => self.c.expect(b"%")?,
            _ => {}
        }
        Some(())
    }

    /// Takes a number of at most `width` digits. It may be shorter, or padded with a space, unless it
    /// touches other digits: then only the count of digits shows where it ends.
    fn padded_number(&mut self, width: usize, digits_follow: bool) -> Option<i64> {
        self.c.take(b" ");
        let after_digit = self.text[..self.text.len() - self.c.0.len()].last().is_some_and(u8::is_ascii_digit);
        self.c.number(if digits_follow || after_digit { width } else { 1 }, width)
    }

    /// Reads `%z` or `%Z`. If a layout has both, an offset counts for more than a name.
    fn zone(&mut self, ends_word: bool) -> Option<()> {
        let utc = self.c.word("utc") || self.c.word("gmt");
        if self.c.at_sign() && (!utc || ends_word) {
            self.time.offset = Some(self.c.offset(utc)?);
        } else if utc || self.c.take(b"Zz") {
            self.time.offset.get_or_insert(0);
        } else {
            self.time.zone_name = Some(self.c.zone_name()?);
        }
        Some(())
    }
}
