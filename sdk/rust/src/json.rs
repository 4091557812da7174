//! Reads chosen fields of a JSON object, and checks the whole text as it goes.
//!
//! ```
//! let [at, city] = wasmark::json::fields(br#"{"at": 2, "to": {"city": "Oslo"}}"#, ["at", "to.city"])?;
//! assert_eq!((at.time()?, &*city.text()?), (2_000_000_000, "Oslo"));
//! # Ok::<(), wasmark::Error>(())
//! ```

use std::borrow::Cow;

use crate::{Error, Result, compact, scan, time, words};

/// How deep objects and arrays may nest, the outermost included. It bounds the stack that one record can take.
pub const MAX_DEPTH: usize = 256;

/// Checks that `object` is a JSON object, and returns the value at each path. The path `a.b` is the
/// member `b` of `a`, unless the object has a member named `a.b`. Where a name is repeated, the last counts.
#[inline]
pub fn fields<'a, const N: usize>(object: &'a [u8], paths: [&'a str; N]) -> Result<[Value<'a>; N]> {
    let mut found = Found::NOTHING;
    // black_box keeps `found` in memory, so that the loop has the registers to itself.
    let noted = std::hint::black_box(&mut found);
    if compact::members(object, |name, value| noted.note(&paths, name, value)).is_none() {
        found = Found::scan(object, paths)?;
    }
    Ok(std::array::from_fn(|i| Value {
        name: paths[i].into(),
        text: if found.named[i].is_empty() { found.nested[i] } else { found.named[i] },
    }))
}

/// Holds two candidates for each path: the member with exactly that name, and the nested value that its dots lead to.
struct Found<'a, const N: usize> {
    named: [&'a str; N],
    nested: [&'a str; N],
}

impl<'a, const N: usize> Found<'a, N> {
    const NOTHING: Self = Found { named: [""; N], nested: [""; N] };

    #[inline(always)]
    fn note(&mut self, paths: &[&str; N], name: &str, value: &'a str) {
        for (i, path) in paths.iter().enumerate() {
            // The first test for a dot is not needed, but lets the compiler drop the branch for a literal path with none.
            if name == *path {
                self.named[i] = value;
            } else if path.bytes().any(|byte| byte == b'.') && path.as_bytes().get(name.len()) == Some(&b'.') {
                self.nested[i] = within(path, name, value).unwrap_or(self.nested[i]);
            }
        }
    }

    #[inline(never)]
    fn scan(object: &'a [u8], paths: [&str; N]) -> Result<Self> {
        let mut found = Self::NOTHING;
        let text = scan::walk(utf8(object)?, |name, value| {
            found.note(&paths, &name.map(scan::Name::decoded).unwrap_or_default(), value);
        })?;
        if !text.starts_with('{') {
            return Err("the JSON is not an object: send one object for each record".into());
        }
        Ok(found)
    }
}

/// Checks that `text` is JSON of any kind, and returns it as one value.
pub fn parse(text: &[u8]) -> Result<Value<'_>> {
    Ok(Value { name: "".into(), text: scan::walk(utf8(text)?, |_, _| {})? })
}

fn utf8(text: &[u8]) -> Result<&str> {
    str::from_utf8(text).map_err(|e| format!("invalid JSON: byte {} is not UTF-8", e.valid_up_to() + 1).into())
}

/// Follows the rest of a path into the value of a member, if the path starts with its name.
#[inline(never)]
fn within<'a>(path: &str, name: &str, value: &'a str) -> Option<&'a str> {
    let (first, rest) = path.split_once('.')?;
    (first == name).then(|| rest.split('.').fold(value, member))
}

fn member<'a>(object: &'a str, wanted: &str) -> &'a str {
    let mut found = "";
    parts(object, &mut |name, value| {
        if name.is_some_and(|name| name.decoded() == wanted) {
            found = value;
        }
    });
    found
}

fn parts<'a>(checked: &'a str, visit: &mut dyn FnMut(Option<scan::Name<'a>>, &'a str)) {
    if checked.starts_with(['{', '[']) {
        scan::walk(checked, visit).expect("the text has been checked");
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Missing,
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// A part of a JSON text. The errors of its methods name the field, and are fit to refuse a
/// record or a config with.
#[derive(Clone, Debug)]
pub struct Value<'a> {
    name: Cow<'a, str>,
    text: &'a str,
}

impl<'a> Value<'a> {
    /// Returns the path that it was asked for by, or its name in [`all`](Self::all).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the value as it is written, which is empty if it is missing.
    pub fn json(&self) -> &'a str {
        self.text
    }

    pub fn kind(&self) -> Kind {
        match self.text.as_bytes().first() {
            None => Kind::Missing,
            Some(b'n') => Kind::Null,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'"') => Kind::String,
            Some(b'[') => Kind::Array,
            Some(b'{') => Kind::Object,
            Some(_) => Kind::Number,
        }
    }

    /// Returns the value unless it is missing or null.
    pub fn present(&self) -> Option<&Self> {
        (!matches!(self.kind(), Kind::Missing | Kind::Null)).then_some(self)
    }

    /// Returns the contents of a string, and a number or boolean as it is written.
    #[inline]
    pub fn text(&self) -> Result<Cow<'a, str>> {
        match self.text.strip_prefix('"') {
            Some(rest) => Ok(scan::unescape(&rest[..rest.len() - 1])),
            None => self.bare().map(Cow::from),
        }
    }

    fn bare(&self) -> Result<&'a str> {
        match self.kind() {
            Kind::String | Kind::Number | Kind::Bool => Ok(self.text),
            Kind::Missing => Err(self.error("is missing")),
            Kind::Null => Err(self.error("is null")),
            Kind::Array | Kind::Object => Err(self.error("holds several values, where one belongs")),
        }
    }

    /// Returns a number, which may also come as a string. It is never NaN or infinite.
    pub fn float(&self) -> Result<f64> {
        if let Some(n) = words::natural(self.text.as_bytes()) {
            return Ok(n as f64);
        }
        let number = self.text()?.trim().parse::<f64>().ok();
        number.filter(|n| n.is_finite()).ok_or_else(|| self.bad_value("not a number such as 12.5"))
    }

    /// Returns a whole number, which may also come as a string.
    #[inline]
    pub fn int(&self) -> Result<i64> {
        words::natural(self.text.as_bytes()).map_or_else(|| self.any_int(), Ok)
    }

    fn any_int(&self) -> Result<i64> {
        self.text()?.trim().parse().map_err(|_| self.bad_value("not a whole number of 64 bits"))
    }

    /// Returns nanoseconds since 1970, as [`time::parse`] reads the value.
    #[inline]
    pub fn time(&self) -> Result<i64> {
        time::whole(self.text).map_or_else(|| self.any_time(), Ok)
    }

    fn any_time(&self) -> Result<i64> {
        time::parse(&self.text()?).map_err(|why| self.bad_value(&why.message))
    }

    /// Returns the members of an object or the elements of an array, in order. An element's name is its index.
    pub fn all(&self) -> Vec<Value<'a>> {
        let mut all = Vec::new();
        parts(self.text, &mut |name, text| {
            all.push(Value { name: name.map_or_else(|| all.len().to_string().into(), scan::Name::decoded), text });
        });
        all
    }

    /// Returns these members of an object, and refuses any other. It suits a config.
    pub fn only<const N: usize>(&self, names: [&'a str; N]) -> Result<[Value<'a>; N]> {
        if self.kind() != Kind::Object {
            return Err(self.error("is not an object"));
        }
        match self.all().iter().find(|member| !names.contains(&member.name())) {
            Some(unknown) if N == 0 => Err(unknown.error("is unknown: the plugin takes no keys here, so remove it")),
            Some(unknown) => Err(unknown.error(&format!("is unknown: use {}", names.join(", ")))),
            None => Ok(names.map(|name| Value { name: name.into(), text: member(self.text, name) })),
        }
    }

    /// Returns an error that names this field, as in `price.error("must be above 0")`.
    #[cold]
    pub fn error(&self, problem: &str) -> Error {
        let pointer = format!("/{}", self.name.replace('~', "~0").replace('/', "~1"));
        Error { message: format!("field \"{}\" {problem}", self.name), pointer, position: 0 }
    }

    #[cold]
    fn bad_value(&self, why: &str) -> Error {
        self.error(&format!("is {:.60}: {why}", self.text))
    }
}
