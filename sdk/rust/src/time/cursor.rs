//! Reads the small parts of a time from left to right.

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The text that is still unread. Copy it to be able to go back.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the next byte, or 0 at the end.
    pub fn peek(&self) -> u8 {
        self.0.first().copied().unwrap_or(0)
    }

    pub fn at_digit(&self) -> bool {
        self.peek().is_ascii_digit()
    }

    pub fn at_letter(&self) -> bool {
        self.peek().is_ascii_alphabetic()
    }

    pub fn at_sign(&self) -> bool {
        matches!(self.peek(), b'+' | b'-')
    }

    fn advance(&mut self, length: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }

    fn advance_if(&mut self, found: bool, length: usize) -> bool {
        if found {
            self.advance(length);
        }
        found
    }

    /// Takes one byte, if it is among `any`.
    pub fn take(&mut self, any: &[u8]) -> bool {
        self.advance_if(self.0.first().is_some_and(|first| any.iter().any(|byte| byte == first)), 1)
    }

    /// Is like `take`, for a byte that is required.
    pub fn expect(&mut self, any: &[u8]) -> Option<()> {
        self.take(any).then_some(())
    }

    pub fn take_while(&mut self, most: usize, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        self.advance(self.0.iter().take(most).take_while(|byte| wanted(byte)).count())
    }

    /// Takes exactly the given text.
    pub fn literal(&mut self, text: &str) -> bool {
        self.advance_if(self.0.starts_with(text.as_bytes()), text.len())
    }

    /// Takes a word, which the text may have in any case.
    pub fn word(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        self.advance_if(found, word.len())
    }

    /// Takes any number of spaces, and reports whether there was one. That includes no-break spaces,
    /// which Java and JavaScript print before AM and PM.
    pub fn spaces(&mut self) -> bool {
        let before = self.0.len();
        while self.take(b" ") || self.literal("\u{a0}") || self.literal("\u{202f}") {}
        self.0.len() < before
    }

    /// Takes a text from an opening to a closing bracket.
    pub fn enclosed(&mut self, opening: u8, closing: u8) -> bool {
        self.peek() == opening
            && self.0.iter().position(|&byte| byte == closing).is_some_and(|end| self.advance_if(true, end + 1))
    }

    /// Takes a month's name, whole or cut to three letters, and returns its number.
    pub fn month(&mut self) -> Option<i64> {
        self.name(&MONTHS)
    }

    pub fn weekday(&mut self) -> Option<i64> {
        self.name(&WEEKDAYS)
    }

    fn name(&mut self, names: &[&str]) -> Option<i64> {
        names.iter().position(|name| self.word(name) || self.word(&name[..3])).map(|index| index as i64 + 1)
    }

    /// Takes a sign if there is one, and returns 1 or -1.
    pub fn sign(&mut self) -> i64 {
        let negative = self.peek() == b'-';
        self.take(b"+-");
        if negative { -1 } else { 1 }
    }

    pub fn digits(&mut self) -> &'a [u8] {
        self.take_while(usize::MAX, u8::is_ascii_digit)
    }

    /// Counts the digits that come next, and returns the byte after them. It takes nothing.
    pub fn digits_ahead(mut self) -> (usize, u8) {
        (self.digits().len(), self.peek())
    }

    pub fn number(&mut self, fewest: usize, most: usize) -> Option<i64> {
        let digits = self.take_while(most, u8::is_ascii_digit);
        (digits.len() >= fewest).then(|| digits.iter().fold(0, |n, digit| n * 10 + i64::from(digit - b'0')))
    }

    /// Takes the digits after a point, and returns them as nanoseconds.
    pub fn fraction(&mut self) -> Option<i64> {
        let digits = Some(self.digits()).filter(|digits| !digits.is_empty())?;
        Some((0..9).fold(0, |n, i| n * 10 + digits.get(i).map_or(0, |digit| i64::from(digit - b'0'))))
    }

    /// Takes `+01`, `+0100`, `+01:00` or `+1:00`, and returns seconds east of UTC. With `short_hour` it also takes `+1`.
    pub fn offset(&mut self, short_hour: bool) -> Option<i64> {
        let sign = self.sign();
        let hours = self.number(if short_hour || self.digits_ahead().1 == b':' { 1 } else { 2 }, 2)?;
        let minutes = if self.take(b":") || self.at_digit() { self.number(2, 2)? } else { 0 };
        (hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
    }

    /// Takes an abbreviation of three to five capitals, or a name such as `Europe/Paris`.
    pub fn zone_name(&mut self) -> Option<&'a str> {
        const LONGEST: usize = 40; // The longest name in the zone database has 32 characters.
        let mut ahead = *self;
        let letters = ahead.take_while(usize::MAX, u8::is_ascii_alphabetic);
        let mut length = letters.len();
        if self.peek().is_ascii_uppercase() && ahead.take(b"/") {
            let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
            length += 1 + ahead.take_while(LONGEST.saturating_sub(length + 1), in_name).len();
        } else if !(3..=5).contains(&length) || !letters.iter().all(u8::is_ascii_uppercase) {
            return None;
        }
        str::from_utf8(self.advance(length)).ok()
    }
}
