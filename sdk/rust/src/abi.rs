//! The wire format between the host and a plugin. Plugins need nothing from here.

pub const VERSION: u32 = 1;

pub const OK: u8 = 0;
pub const FAILED: u8 = 1;
pub const NONE: u8 = 2;
pub const NOT_HELD: u8 = 3;
pub const NEEDS_ROWS: u8 = 4;

pub const EVENT: u8 = 0;
pub const TIME: u8 = 1;
pub const WATERMARK: u8 = 2;
pub const WARNING: u8 = 3;

pub const LOAD: u8 = 0;
pub const ENCODE: u8 = 1;
pub const FINISH: u8 = 2;
pub const DROP: u8 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Describe,
    Configure,
    Release,
    Extract,
    Add,
    Merge,
    Finish,
    Migrate,
    Diff,
    Hold,
}

/// Splits the first frame off a list, unless the list is empty or ends inside it.
#[inline(always)]
pub fn next<'a>(list: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = list.split_first_chunk()?;
    let (frame, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *list = rest;
    Some(frame)
}

/// Returns the whole frames of a list.
pub fn frames(mut list: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || next(&mut list))
}

/// Appends a frame of whatever `fill` appends.
#[inline(always)]
pub fn frame<T>(dst: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let mark = dst.len();
    dst.extend_from_slice(&[0; 4]);
    let filled = fill(dst);
    close(dst, mark);
    filled
}

/// Writes the length of the frame that runs from `mark` to the end.
#[inline(always)]
pub(crate) fn close(dst: &mut [u8], mark: usize) {
    let (length, contents) = dst[mark..].split_first_chunk_mut().expect("a frame starts with its length");
    *length = (contents.len() as u32).to_le_bytes();
}

/// A type that an item's field can have.
trait Wire<'a>: Sized {
    fn put(self, dst: &mut Vec<u8>);
    fn take(src: &mut &'a [u8]) -> Option<Self>;
}

impl<'a> Wire<'a> for &'a [u8] {
    #[inline(always)]
    fn put(self, dst: &mut Vec<u8>) {
        (self.len() as u32).put(dst);
        dst.extend_from_slice(self);
    }
    #[inline(always)]
    fn take(src: &mut &'a [u8]) -> Option<Self> {
        next(src)
    }
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Wire<'_> for $type {
            #[inline(always)]
            fn put(self, dst: &mut Vec<u8>) {
                crate::Store::write(&self, dst);
            }
            fn take(src: &mut &[u8]) -> Option<Self> {
                crate::Store::read(src)
            }
        }
    )*};
}

integers!(u8 u32 u64 i64);

/// A field after a semicolon holds bytes, and is left off the wire when it is empty.
macro_rules! items {
    ($($item:ident { $($field:ident: $type:ty),* $(; $optional:ident)? })*) => {$(
        #[derive(Debug, Default, PartialEq, Eq)]
        pub struct $item<'a> { $(pub $field: $type,)* $(pub $optional: &'a [u8])? }

        impl<'a> $item<'a> {
            #[inline(always)]
            pub fn append(&self, dst: &mut Vec<u8>) {
                frame(dst, |dst| {
                    $(self.$field.put(dst);)*
                    $(if !self.$optional.is_empty() { self.$optional.put(dst) })?
                });
            }
            #[inline(always)]
            pub fn decode(mut frame: &'a [u8]) -> Option<Self> {
                Some($item { $($field: Wire::take(&mut frame)?,)* $($optional: next(&mut frame).unwrap_or_default())? })
            }
        }
    )*};
}

items! {
    Description { version: u32, features: u32, name: &'a [u8] }
    Config { settings: u32, json: &'a [u8] }
    Field { uses: u32, name: &'a [u8] }
    Warning { message: &'a [u8], pointer: &'a [u8] }
    Record { flags: u8, arrival: i64, time: i64, source: &'a [u8], subject: &'a [u8], headers: &'a [u8], payload: &'a [u8]; rows }
    Header { name: &'a [u8], value: &'a [u8] }
    Output { kind: u8, time: i64, key: &'a [u8], partition: &'a [u8], value: &'a [u8]; id }
    Group { accumulator: &'a [u8], values: &'a [u8] }
    Value { time: i64, ordinal: u64, bytes: &'a [u8] }
    Merge { accumulators: &'a [u8] }
    Window { start: i64, end: i64, timing: u8, flags: u8, key: &'a [u8], accumulator: &'a [u8] }
    Migration { fingerprint: &'a [u8], config: &'a [u8], accumulator: &'a [u8] }
    Hold { number: u64, step: u8, values: &'a [u8], data: &'a [u8] }
    Lookup { table: &'a [u8], key: &'a [u8] }
    Row { table: &'a [u8], key: &'a [u8], json: &'a [u8]; fault }
}

/// Its last four fields are left off the wire when they are all empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Configured<'a> {
    pub fingerprint: &'a [u8],
    pub summary: &'a [u8],
    pub flags: u8,
    pub fields: &'a [u8],
    pub warnings: &'a [u8],
    pub tables: &'a [u8],
}

impl<'a> Configured<'a> {
    pub fn append(&self, dst: &mut Vec<u8>) {
        frame(dst, |dst| {
            self.fingerprint.put(dst);
            self.summary.put(dst);
            if self.flags != 0 || !self.fields.is_empty() || !self.warnings.is_empty() || !self.tables.is_empty() {
                self.flags.put(dst);
                self.fields.put(dst);
                self.warnings.put(dst);
            }
            if !self.tables.is_empty() {
                self.tables.put(dst);
            }
        });
    }

    pub fn decode(mut frame: &'a [u8]) -> Option<Self> {
        let src = &mut frame;
        let (fingerprint, summary) = (next(src)?, next(src)?);
        let mut optional = || Some((u8::take(src)?, next(src)?, next(src)?, next(src).unwrap_or_default()));
        let (flags, fields, warnings, tables) = optional().unwrap_or_default();
        Some(Configured { fingerprint, summary, flags, fields, warnings, tables })
    }
}

/// Its last two fields are left off the wire when they are empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Reply<'a> {
    pub status: u8,
    pub body: &'a [u8],
    pub pointer: &'a [u8],
    pub position: u32,
}

impl<'a> Reply<'a> {
    pub fn append(&self, dst: &mut Vec<u8>) {
        frame(dst, |dst| {
            dst.push(self.status);
            self.body.put(dst);
            if !self.pointer.is_empty() {
                self.pointer.put(dst);
                if self.position > 0 {
                    self.position.put(dst);
                }
            }
        });
    }

    /// Appends an OK reply whose body is whatever `fill` appends.
    #[inline(always)]
    pub fn append_ok<T>(dst: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        // The frame's length, the status and the body's length.
        let mark = dst.len();
        dst.extend_from_slice(&[0, 0, 0, 0, OK, 0, 0, 0, 0]);
        let filled = fill(dst);
        let (head, body) = dst[mark..].split_first_chunk_mut::<9>().expect("fill only appends");
        head[..4].copy_from_slice(&(body.len() as u32 + 5).to_le_bytes());
        head[5..].copy_from_slice(&(body.len() as u32).to_le_bytes());
        filled
    }

    pub fn decode(mut frame: &'a [u8]) -> Option<Self> {
        let src = &mut frame;
        let (status, body, pointer) = (u8::take(src)?, next(src)?, next(src).unwrap_or_default());
        let position = if pointer.is_empty() { 0 } else { u32::take(src).unwrap_or_default() };
        Some(Reply { status, body, pointer, position })
    }
}
