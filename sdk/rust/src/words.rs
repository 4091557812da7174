//! Looks at text eight bytes at a time.

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH: u64 = ONES << 7;

/// Returns the eight bytes from `at`, the first lowest, with zeros for those past the end.
#[inline(always)]
fn word(text: &[u8], at: usize) -> u64 {
    if let Some(bytes) = text.get(at..).and_then(<[u8]>::first_chunk) {
        return u64::from_le_bytes(*bytes);
    }
    match text.last_chunk() {
        Some(last) => u64::from_le_bytes(*last).unbounded_shr(8 * (at + 8 - text.len()) as u32),
        None => text.iter().skip(at).rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Returns the place of the first byte whose high bit `stops` sets. It must set that of a zero, and
/// may set any after the first.
#[inline(always)]
fn find(text: &[u8], mut at: usize, stops: impl Fn(u64) -> u64) -> usize {
    loop {
        let found = stops(word(text, at)) & HIGH;
        if found != 0 {
            return at.wrapping_add(found.trailing_zeros() as usize / 8);
        }
        at = at.wrapping_add(8);
    }
}

/// Returns the place of the next quote, backslash or control character, or of the end.
#[inline(always)]
pub fn after_plain(text: &[u8], at: usize) -> usize {
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit);
    // With bit 1 flipped, a quote is the one character just above the controls.
    find(text, at, |word| (below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * 0x5c), 1)) & !word)
}

/// Returns the place of the next byte that is no digit, or of the end.
#[inline(always)]
pub fn after_digits(text: &[u8], at: usize) -> usize {
    find(text, at, no_digits)
}

#[inline(always)]
fn no_digits(word: u64) -> u64 {
    let values = word ^ (ONES * 0x30);
    values.wrapping_add(ONES * (0x80 - 10)) | values
}

/// Reads a text of 1 to 18 digits and nothing else.
#[inline(always)]
pub fn natural(text: &[u8]) -> Option<i64> {
    if !(1..=18).contains(&text.len()) {
        return None;
    }
    let (mut n, mut rest) = (0u64, text);
    while let Some((eight, more)) = rest.split_first_chunk() {
        let mut w = u64::from_le_bytes(*eight);
        if no_digits(w) & HIGH != 0 {
            return None;
        }
        // Each step joins neighbours: digits into pairs, pairs into fours, fours into eight.
        w = (w & (ONES * 0x0f)).wrapping_mul(10 << 8 | 1) >> 8;
        w = (w & 0x00ff_00ff_00ff_00ff).wrapping_mul(100 << 16 | 1) >> 16;
        w = (w & 0x0000_ffff_0000_ffff).wrapping_mul(10_000 << 32 | 1) >> 32;
        (n, rest) = (n.wrapping_mul(100_000_000).wrapping_add(w), more);
    }
    for byte in rest {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        n = n.wrapping_mul(10).wrapping_add(digit.into());
    }
    Some(n as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_byte_at_a_time() {
        for (length, odd) in (1..=20).flat_map(|length| (0..=255u8).map(move |odd| (length, odd))) {
            for place in 0..length {
                let mut text = b"90817263549081726354"[..length].to_vec();
                text[place] = odd;
                for at in 0..=length {
                    let after = |passes: fn(&u8) -> bool| at + text[at..].iter().take_while(|b| passes(b)).count();
                    assert_eq!(after_plain(&text, at), after(|b| *b >= b' ' && !b"\"\\".contains(b)), "{text:?}");
                    assert_eq!(after_digits(&text, at), after(u8::is_ascii_digit), "{text:?}");
                }
                let digits = str::from_utf8(&text).ok().filter(|_| odd.is_ascii_digit() && length <= 18);
                assert_eq!(natural(&text), digits.and_then(|digits| digits.parse().ok()), "{text:?}");
            }
        }
    }
}
