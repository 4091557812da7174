//! Checks JSON text and finds its parts, without building anything.

use std::borrow::Cow;

use crate::json::MAX_DEPTH;
use crate::{Error, Result};

/// Takes the name of a member as written, or `None` for an element, and its value as written.
pub type Visit<'a, 'v> = &'v mut dyn FnMut(Option<&'a str>, &'a str);

/// Checks that `text` is one JSON value, visits its direct parts, and returns it without spaces around.
pub fn walk<'a>(text: &'a str, visit: Visit<'a, '_>) -> Result<&'a str> {
    let mut s = Scanner { text, at: 0 };
    let value = s.value(1, visit)?;
    s.spaces();
    if s.peek().is_some() { Err(s.fault("the end")) } else { Ok(value) }
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn take(&mut self, any: &[u8]) -> bool {
        let found = self.peek().is_some_and(|byte| any.contains(&byte));
        self.at += usize::from(found);
        found
    }

    fn skip(&mut self, wanted: impl Fn(u8) -> bool) -> bool {
        let count = self.text.as_bytes()[self.at..].iter().take_while(|&&byte| wanted(byte)).count();
        self.at += count;
        count > 0
    }

    fn spaces(&mut self) {
        self.skip(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'));
    }

    #[cold]
    fn fault(&self, expected: &str) -> Error {
        match self.peek() {
            Some(_) => format!("invalid JSON: expected {expected} at byte {}", self.at + 1).into(),
            None => format!("invalid JSON: it ends where {expected} belongs").into(),
        }
    }

    fn value(&mut self, depth: usize, visit: Visit<'a, '_>) -> Result<&'a str> {
        self.spaces();
        let start = self.at;
        match self.peek() {
            Some(b'{' | b'[') if depth > MAX_DEPTH => {
                return Err(format!("the JSON nests deeper than {MAX_DEPTH} levels").into());
            }
            Some(b'{') => self.parts(b'}', depth, visit)?,
            Some(b'[') => self.parts(b']', depth, visit)?,
            Some(b'"') => drop(self.string()?),
            Some(b'-' | b'0'..=b'9') => self.number()?,
            _ => {
                let word = ["true", "false", "null"].into_iter().find(|word| self.text[start..].starts_with(word));
                self.at += word.ok_or_else(|| self.fault("a value"))?.len();
            }
        }
        Ok(&self.text[start..self.at])
    }

    fn parts(&mut self, close: u8, depth: usize, visit: Visit<'a, '_>) -> Result<()> {
        self.at += 1;
        self.spaces();
        if self.take(&[close]) {
            return Ok(());
        }
        loop {
            let name = if close == b'}' { Some(self.name()?) } else { None };
            visit(name, self.value(depth + 1, &mut |_, _| {})?);
            self.spaces();
            if self.take(&[close]) {
                return Ok(());
            }
            if !self.take(b",") {
                return Err(self.fault("a comma or a closing bracket"));
            }
        }
    }

    fn name(&mut self) -> Result<&'a str> {
        self.spaces();
        let name = self.string()?;
        self.spaces();
        if self.take(b":") { Ok(name) } else { Err(self.fault("a colon")) }
    }

    /// Returns what stands between the quotes.
    fn string(&mut self) -> Result<&'a str> {
        if !self.take(b"\"") {
            return Err(self.fault("a name in double quotes"));
        }
        let start = self.at;
        loop {
            self.skip(|byte| byte >= b' ' && byte != b'"' && byte != b'\\');
            if self.take(b"\"") {
                return Ok(&self.text[start..self.at - 1]);
            }
            if !self.take(b"\\") {
                return Err(self.fault("a closing quote"));
            }
            if !(self.take(b"\"\\/bfnrt") || self.take(b"u") && (0..4).all(|_| self.take(b"0123456789abcdefABCDEF"))) {
                return Err(self.fault("an escape"));
            }
        }
    }

    fn number(&mut self) -> Result<()> {
        let digits = |s: &mut Self| s.skip(|byte| byte.is_ascii_digit());
        self.take(b"-");
        let mut whole = (self.take(b"0") || digits(self)) && (!self.take(b".") || digits(self));
        if whole && self.take(b"eE") {
            self.take(b"+-");
            whole = digits(self);
        }
        if whole { Ok(()) } else { Err(self.fault("a digit")) }
    }
}

/// Decodes the inside of a string that has been checked. A lone surrogate becomes U+FFFD.
pub fn unescape(text: &str) -> Cow<'_, str> {
    if !text.as_bytes().contains(&b'\\') {
        return text.into();
    }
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
    String::from_utf16_lossy(&units).into()
}
