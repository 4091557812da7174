//! Checks JSON text and finds its parts, without building anything.
//!
//! In the host's compiler, a call or a loop iteration costs as much as a dozen instructions. So a flat
//! object is read without a call, and text and digits are read eight bytes at a time.

use std::borrow::Cow;

use crate::json::MAX_DEPTH;
use crate::{Error, Result, words};

/// The name of a member, as written.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    text: &'a str,
    escaped: bool,
}

impl<'a> Name<'a> {
    #[inline(always)]
    pub fn decoded(self) -> Cow<'a, str> {
        if self.escaped { decode(self.text).into() } else { self.text.into() }
    }
}

/// Checks that `text` is one JSON value, and returns it without spaces around. `visit` takes its
/// direct parts as written: a member with its name, an element without.
#[inline(always)]
pub fn walk<'a>(text: &'a str, visit: impl FnMut(Option<Name<'a>>, &'a str)) -> Result<&'a str> {
    let mut s = Scanner { text, at: 0 };
    s.spaces();
    let start = s.at;
    if matches!(s.peek(), b'{' | b'[') { s.parts(1, visit) } else { s.scalar() }?;
    let value = &text[start..s.at];
    s.spaces();
    if s.at < text.len() { Err(s.fault("the end")) } else { Ok(value) }
}

/// Returns the end of the value that starts at `at`, in a member of the outermost object.
pub fn after_member_value(text: &str, at: usize) -> Option<usize> {
    let mut s = Scanner { text, at };
    if matches!(s.peek(), b'{' | b'[') { s.after_parts(2) } else { s.scalar().map(|()| s.at) }.ok()
}

#[derive(Clone, Copy)]
struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    /// Returns the next byte. At the end it returns 0, which valid JSON never holds.
    #[inline(always)]
    fn peek(self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        if found {
            self.at += 1;
        }
        found
    }

    #[inline(always)]
    fn spaces(&mut self) {
        if self.peek() <= b' ' {
            self.at = self.after_spaces();
        }
    }

    #[inline(never)]
    fn after_spaces(mut self) -> usize {
        while matches!(self.peek(), b' ' | b'\t' | b'\r' | b'\n') {
            self.at += 1;
        }
        self.at
    }

    /// Skips any spaces, and consumes `byte` if it comes next.
    #[inline(always)]
    fn token(&mut self, byte: u8) -> bool {
        self.take(byte) || {
            self.spaces();
            self.take(byte)
        }
    }

    #[cold]
    fn fault(self, expected: &str) -> Error {
        if self.at < self.text.len() {
            format!("invalid JSON: expected {expected} at byte {}", self.at + 1).into()
        } else {
            format!("invalid JSON: it ends where {expected} belongs").into()
        }
    }

    #[inline(always)]
    fn scalar(&mut self) -> Result<()> {
        match self.peek() {
            b'"' => self.string().map(drop),
            b'-' | b'0'..=b'9' => self.number(),
            _ => self.after_keyword().map(|at| self.at = at),
        }
    }

    #[inline(never)]
    fn after_keyword(self) -> Result<usize> {
        let word = ["true", "false", "null"].into_iter().find(|word| self.text[self.at..].starts_with(word));
        Ok(self.at + word.ok_or_else(|| self.fault("a value"))?.len())
    }

    #[inline(never)]
    fn after_parts(mut self, depth: usize) -> Result<usize> {
        if depth > MAX_DEPTH {
            return Err(format!("the JSON nests deeper than {MAX_DEPTH} levels").into());
        }
        self.parts(depth, |_, _| {}).map(|()| self.at)
    }

    #[inline(always)]
    fn parts(&mut self, depth: usize, mut visit: impl FnMut(Option<Name<'a>>, &'a str)) -> Result<()> {
        let close = if self.peek() == b'{' { b'}' } else { b']' };
        self.at += 1;
        if self.token(close) {
            return Ok(());
        }
        loop {
            let name = if close == b'}' { Some(self.name()?) } else { None };
            self.spaces();
            let start = self.at;
            match self.peek() {
                b'{' | b'[' => self.at = self.after_parts(depth + 1)?,
                _ => self.scalar()?,
            }
            visit(name, &self.text[start..self.at]);
            if !self.token(b',') {
                return if self.take(close) { Ok(()) } else { Err(self.fault("a comma or a closing bracket")) };
            }
        }
    }

    #[inline(always)]
    fn name(&mut self) -> Result<Name<'a>> {
        if self.peek() != b'"' {
            self.spaces();
            if self.peek() != b'"' {
                return Err(self.fault("a name in double quotes"));
            }
        }
        let start = self.at + 1;
        let escaped = self.string()?;
        let text = &self.text[start..self.at - 1];
        if self.token(b':') { Ok(Name { text, escaped }) } else { Err(self.fault("a colon")) }
    }

    /// Skips the string that starts here, and says whether it has an escape.
    #[inline(always)]
    fn string(&mut self) -> Result<bool> {
        self.at = words::after_plain(self.text.as_bytes(), self.at + 1);
        let escaped = !self.take(b'"');
        if escaped {
            self.at = self.after_escapes()?;
        }
        Ok(escaped)
    }

    #[inline(never)]
    fn after_escapes(mut self) -> Result<usize> {
        while !self.take(b'"') {
            if !self.take(b'\\') {
                return Err(self.fault("a closing quote"));
            }
            let (count, fits): (_, fn(&u8) -> bool) =
                if self.take(b'u') { (4, u8::is_ascii_hexdigit) } else { (1, |byte| b"\"\\/bfnrt".contains(byte)) };
            for _ in 0..count {
                if !fits(&self.peek()) {
                    return Err(self.fault("an escape"));
                }
                self.at += 1;
            }
            self.at = words::after_plain(self.text.as_bytes(), self.at);
        }
        Ok(self.at)
    }

    #[inline(always)]
    fn digits(&mut self) -> bool {
        let start = self.at;
        self.at = words::after_digits(self.text.as_bytes(), start);
        self.at > start
    }

    #[inline(always)]
    fn number(&mut self) -> Result<()> {
        self.take(b'-');
        if !self.take(b'0') && !self.digits() {
            return Err(self.fault("a digit"));
        }
        if matches!(self.peek(), b'.' | b'e' | b'E') {
            self.at = self.after_fraction()?;
        }
        Ok(())
    }

    #[inline(never)]
    fn after_fraction(mut self) -> Result<usize> {
        let mut whole = !self.take(b'.') || self.digits();
        if whole && (self.take(b'e') || self.take(b'E')) {
            let _ = self.take(b'+') || self.take(b'-');
            whole = self.digits();
        }
        if whole { Ok(self.at) } else { Err(self.fault("a digit")) }
    }
}

/// Decodes the inside of a string that has been checked. A lone surrogate becomes U+FFFD.
#[inline(always)]
pub fn unescape(text: &str) -> Cow<'_, str> {
    Name { text, escaped: words::after_plain(text.as_bytes(), 0) < text.len() }.decoded()
}

#[inline(never)]
fn decode(text: &str) -> String {
    let (mut units, mut rest) = (Vec::new(), text);
    while let Some((plain, escape)) = rest.split_once('\\') {
        units.extend(plain.encode_utf16());
        let (unit, length) = match escape.as_bytes()[0] {
            b'u' => (u16::from_str_radix(&escape[1..5], 16).unwrap_or(0xfffd), 5),
            b'b' => (8, 1),
            b't' => (9, 1),
            b'n' => (10, 1),
            b'f' => (12, 1),
            b'r' => (13, 1),
            itself => (itself.into(), 1),
        };
        units.push(unit);
        rest = &escape[length..];
    }
    units.extend(rest.encode_utf16());
    String::from_utf16_lossy(&units)
}
