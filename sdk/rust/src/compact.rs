//! The fast path for JSON objects as programs write them: with plain ASCII names, and at most one
//! space after a colon or a comma. It accepts only what [`scan::walk`] accepts. For any other
//! text it gives up, and the caller uses that function, which also reports the errors.

use crate::{scan, words};

/// Gives `visit` each member's name and value, and returns `None` if it gives up part of the way through.
#[inline(always)]
pub fn members<'a>(object: &'a [u8], mut visit: impl FnMut(&'a str, &'a str)) -> Option<()> {
    let last = object.len().checked_sub(8)?;
    let tail = u64::from_le_bytes(*object.last_chunk()?);
    // This does what words::word does, but needs only one comparison.
    let word = |at: usize| match at.checked_sub(last) {
        // SAFETY: `at` is more than eight bytes before the end.
        None => u64::from_le_bytes(unsafe { object.as_ptr().add(at).cast::<[u8; 8]>().read() }),
        Some(past) => tail.unbounded_shr((past as u32).wrapping_mul(8)),
    };
    // SAFETY: each range that is cut ends at a byte that has been read, and holds either ASCII or
    // a whole value of a text that is UTF-8.
    let cut = |from: usize, to: usize| unsafe { str::from_utf8_unchecked(object.get_unchecked(from..to)) };

    let mut text = None;
    let (mut at, mut next) = (0usize, word(0));
    if next as u8 != b'{' {
        return None;
    }
    loop {
        // `next` starts with the brace or the comma at `at`.
        let mut name = at.wrapping_add(2);
        if (next >> 8) as u8 != b'"' {
            if (next >> 8) as u16 != u16::from_le_bytes(*b" \"") {
                return None;
            }
            name = name.wrapping_add(1);
        }
        let name_end = words::find(word, name, words::mark_special);
        next = word(name_end);
        if next as u16 != u16::from_le_bytes(*b"\":") {
            return None;
        }
        let (mut start, mut first) = (name_end.wrapping_add(2), (next >> 16) as u8);
        if first == b' ' {
            (start, first) = (start.wrapping_add(1), (next >> 24) as u8);
        }

        let mut simple;
        if first == b'"' {
            at = words::find(word, start.wrapping_add(1), words::mark_special);
            next = word(at);
            (simple, at, next) = (next as u8 == b'"', at.wrapping_add(1), next >> 8);
        } else {
            let digits = start.wrapping_add((first == b'-').into());
            at = words::find(word, digits, words::mark_non_digits);
            next = word(at);
            simple = at == digits.wrapping_add(1) || at > digits && (first > b'0' || word(digits) as u8 != b'0');
            if next as u8 == b'.' {
                let fraction = at.wrapping_add(1);
                at = words::find(word, fraction, words::mark_non_digits);
                (simple, next) = (simple && at > fraction, word(at));
            }
        }
        if !simple || next as u8 != b',' && next as u8 != b'}' {
            at = after_any_value(object, &mut text, start)?;
            next = word(at);
        }
        visit(cut(name, name_end), cut(start, at));
        if next as u8 != b',' {
            return (next as u8 == b'}' && matches!(object[at..], [_] | [_, b'\n'])).then_some(());
        }
    }
}

/// Returns the end of a value of any kind. `text` is the object, once that is known to be UTF-8.
#[inline(never)]
fn after_any_value<'a>(object: &'a [u8], text: &mut Option<&'a str>, start: usize) -> Option<usize> {
    *text = text.or_else(|| str::from_utf8(object).ok());
    scan::after_member_value((*text)?, start)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns whether the fast path accepted the text.
    fn agrees(text: &[u8]) -> bool {
        let (mut got, mut want) = (Vec::new(), Vec::new());
        let taken = members(text, |name, value| got.push((name.into(), value))).is_some();
        if taken {
            scan::walk(str::from_utf8(text).unwrap(), |name, value| want.push((name.unwrap().decoded(), value)))
                .unwrap();
            assert_eq!(got, want);
        }
        taken
    }

    #[test]
    fn agrees_with_the_scanner_on_every_text_one_edit_away() {
        for text in [
            r#"{"id":0,"a long name here":"sensor-0137","":"","t":1699999998835,"v":-0.25}"#,
            "{\"a\": -12, \"b\": \"é\\n\", \"c\": [1, {\"d\": null}], \"e\": 1e5, \"f\": true, \"g\": \"12345678\"}\n",
            r#"{"ab":7}"#,
        ] {
            let text = text.as_bytes();
            assert!(agrees(text));
            for at in 0..text.len() {
                agrees(&text[..at]);
                agrees(&[&text[..at], &text[at + 1..]].concat());
                for byte in 0..=255 {
                    agrees(&[&text[..at], &[byte], &text[at..]].concat());
                    agrees(&[&text[..at], &[byte], &text[at + 1..]].concat());
                }
            }
        }
    }
}
