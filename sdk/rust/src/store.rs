use std::collections::{BTreeMap, BTreeSet};

use crate::Result;

/// A type that a value or an accumulator can be made of. [`store!`](crate::store!) makes a struct one.
///
/// Checkpoints hold these bytes, so they never change: a number is little-endian at its full
/// width, a length is a `u32`, an `Option` starts with a `bool`, and parts follow in order. Hash
/// maps are left out because equal values must give equal bytes.
pub trait Store: Sized {
    fn write(&self, dst: &mut Vec<u8>);
    /// Takes a value off the front of `src`.
    fn read(src: &mut &[u8]) -> Option<Self>;
    /// Describes the layout. It goes into the fingerprint, so change it when the bytes change.
    fn shape() -> String;
    /// Reports whether reading is known to give back exactly what was written. It looks `depth`
    /// structs deep, because a type may contain itself.
    #[doc(hidden)]
    fn is_exact(_depth: u32) -> bool {
        false
    }
}

/// Implements [`Store`] for a struct, given all its fields.
///
/// ```
/// #[derive(Default)]
/// struct Mean {
///     sum: f64,
///     count: u64,
/// }
/// wasmark::store!(Mean { sum, count });
/// ```
#[macro_export]
macro_rules! store {
    ($type:ident { $($field:ident),+ $(,)? }) => {
        impl $crate::Store for $type {
            fn write(&self, dst: &mut Vec<u8>) {
                $($crate::Store::write(&self.$field, dst);)+
            }
            fn read(src: &mut &[u8]) -> Option<Self> {
                Some($type { $($field: $crate::Store::read(src)?),+ })
            }
            fn shape() -> String {
                fn of<T: $crate::Store>(_: fn(&$type) -> &T) -> String {
                    T::shape()
                }
                format!("{{{}}}", [$(format!("{}:{}", stringify!($field), of(|s| &s.$field))),+].join(","))
            }
            fn is_exact(depth: u32) -> bool {
                fn of<T: $crate::Store>(depth: u32, _: fn(&$type) -> &T) -> bool {
                    T::is_exact(depth)
                }
                depth > 0 $(&& of(depth - 1, |s| &s.$field))+
            }
        }
    };
}

macro_rules! numbers {
    ($($type:ident)*) => {$(
        impl Store for $type {
            #[inline(always)]
            fn write(&self, dst: &mut Vec<u8>) {
                dst.extend_from_slice(&self.to_le_bytes());
            }
            fn read(src: &mut &[u8]) -> Option<Self> {
                let (bytes, rest) = src.split_first_chunk()?;
                *src = rest;
                Some(Self::from_le_bytes(*bytes))
            }
            fn shape() -> String {
                stringify!($type).into()
            }
            fn is_exact(_: u32) -> bool {
                true
            }
        }
    )*};
}

numbers!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128 f32 f64);

macro_rules! tuples {
    ($(($($part:ident $index:tt)*))*) => {$(
        impl<$($part: Store),*> Store for ($($part,)*) {
            fn write(&self, _dst: &mut Vec<u8>) {
                $(self.$index.write(_dst);)*
            }
            fn read(_src: &mut &[u8]) -> Option<Self> {
                Some(($($part::read(_src)?,)*))
            }
            fn shape() -> String {
                format!("({})", <[String]>::join(&[$($part::shape()),*], ","))
            }
            fn is_exact(_depth: u32) -> bool {
                true $(&& $part::is_exact(_depth))*
            }
        }
    )*};
}

tuples!(() (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3));

impl Store for bool {
    fn write(&self, dst: &mut Vec<u8>) {
        dst.push(u8::from(*self));
    }
    fn read(src: &mut &[u8]) -> Option<Self> {
        u8::read(src).filter(|&byte| byte < 2).map(|byte| byte == 1)
    }
    fn shape() -> String {
        "bool".into()
    }
    fn is_exact(_: u32) -> bool {
        true
    }
}

impl Store for String {
    fn write(&self, dst: &mut Vec<u8>) {
        crate::abi::frame(dst, |dst| dst.extend_from_slice(self.as_bytes()));
    }
    fn read(src: &mut &[u8]) -> Option<Self> {
        String::from_utf8(crate::abi::next(src)?.to_vec()).ok()
    }
    fn shape() -> String {
        "string".into()
    }
    fn is_exact(_: u32) -> bool {
        true
    }
}

impl<T: Store> Store for Option<T> {
    fn write(&self, dst: &mut Vec<u8>) {
        self.is_some().write(dst);
        self.iter().for_each(|value| value.write(dst));
    }
    fn read(src: &mut &[u8]) -> Option<Self> {
        if bool::read(src)? { T::read(src).map(Some) } else { Some(None) }
    }
    fn shape() -> String {
        T::shape() + "?"
    }
    fn is_exact(depth: u32) -> bool {
        T::is_exact(depth)
    }
}

macro_rules! collections {
    ($($type:ident<$($parameter:ident),*> $(ordered by $key:ident)? of $entry:ty, |$($part:ident),*|;)*) => {$(
        #[allow(unused_parens)]
        impl<$($parameter: Store),*> Store for $type<$($parameter),*> $(where $key: Ord)? {
            fn write(&self, dst: &mut Vec<u8>) {
                (self.len() as u32).write(dst);
                for ($($part),*) in self {
                    $($part.write(dst);)*
                }
            }
            fn read(src: &mut &[u8]) -> Option<Self> {
                (0..u32::read(src)?).map(|_| <$entry>::read(src)).collect()
            }
            fn shape() -> String {
                format!("{}<{}>", stringify!($type), <$entry>::shape())
            }
            fn is_exact(depth: u32) -> bool {
                <$entry>::is_exact(depth)
            }
        }
    )*};
}

collections! {
    Vec<T> of T, |element|;
    BTreeSet<T> ordered by T of T, |element|;
    BTreeMap<K, V> ordered by K of (K, V), |key, value|;
}

/// Reads a value that must use up all the bytes. `what` names it in the error.
pub(crate) fn read_exactly<T: Store>(mut bytes: &[u8], what: &str) -> Result<T> {
    let value = T::read(&mut bytes).filter(|_| bytes.is_empty());
    value.ok_or_else(|| format!("read {what}: the bytes were not stored from this type").into())
}

pub(crate) fn accumulator<A: Store + Default>(bytes: &[u8]) -> Result<A> {
    if bytes.is_empty() { Ok(A::default()) } else { read_exactly(bytes, "accumulator") }
}

/// FNV-1a, which unlike the standard library's hashers is the same in every release.
pub(crate) fn hash(text: &str) -> String {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", text.bytes().fold(0xcbf2_9ce4_8422_2325, step))
}
