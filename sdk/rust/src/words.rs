//! Scans text in words of eight bytes.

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

/// Returns the offset of the first byte that `stops` marks, by setting its high bit. `stops` must mark
/// a zero byte, so that the search ends with the text. Its marks after the first may be wrong.
#[inline(always)]
pub fn find(word: impl Fn(usize) -> u64, mut at: usize, stops: impl Fn(u64) -> u64) -> usize {
    // Most searches end in the first word, and so avoid the cost of entering a loop.
    let mut found = stops(word(at)) & HIGH;
    while found == 0 {
        at = at.wrapping_add(8);
        found = stops(word(at)) & HIGH;
    }
    at.wrapping_add(found.trailing_zeros() as usize / 8)
}

/// Returns the offset of the next quote, backslash or control character, or of the end.
#[inline(always)]
pub fn after_plain(text: &[u8], at: usize) -> usize {
    find(|at| word(text, at), at, |word| mark_special(word) & !word)
}

/// Marks a quote, a backslash, a control character or a byte beyond ASCII.
#[inline(always)]
pub fn mark_special(word: u64) -> u64 {
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit);
    // With bit 1 flipped, a quote is the one character just above the controls.
    below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * 0x5c), 1) | word
}

/// Returns the offset of the next byte that is not a digit, or of the end.
#[inline(always)]
pub fn after_digits(text: &[u8], at: usize) -> usize {
    find(|at| word(text, at), at, mark_non_digits)
}

/// Marks each byte that is not a digit.
#[inline(always)]
pub fn mark_non_digits(word: u64) -> u64 {
    let values = word ^ (ONES * 0x30);
    values.wrapping_add(ONES * (0x80 - 10)) | values
}

/// Reads a text of 1 to 18 digits and nothing else.
#[inline(always)]
pub fn natural(text: &[u8]) -> Option<i64> {
    let (Some(head), Some(tail)) = (text.first_chunk(), text.last_chunk()) else {
        let digit =
            |n: i64, byte: &u8| byte.is_ascii_digit().then(|| n.wrapping_mul(10).wrapping_add((byte & 0x0f).into()));
        return text.iter().try_fold(0, digit).filter(|_| !text.is_empty());
    };
    // The words overlap. Shifting the first up drops what the next one has too, and leaves leading zeros.
    let (head, tail) = (u64::from_le_bytes(*head), u64::from_le_bytes(*tail));
    let leading = |count: usize| eight_digits(head.unbounded_shl(64u32.wrapping_sub((count as u32).wrapping_mul(8))));
    let (high, middle) = match text.len() {
        length @ ..=16 => (leading(length.wrapping_sub(8)), head),
        length @ ..=18 => {
            let middle = word(text, length - 16);
            (leading(length - 16).wrapping_mul(100_000_000).wrapping_add(eight_digits(middle)), middle)
        }
        _ => return None,
    };
    let digits = (mark_non_digits(head) | mark_non_digits(middle) | mark_non_digits(tail)) & HIGH == 0;
    digits.then(|| high.wrapping_mul(100_000_000).wrapping_add(eight_digits(tail)) as i64)
}

/// Each step joins neighbours: digits into pairs, pairs into fours, fours into eight.
#[inline(always)]
fn eight_digits(mut w: u64) -> u64 {
    w = (w & (ONES * 0x0f)).wrapping_mul(10 << 8 | 1) >> 8;
    w = (w & 0x00ff_00ff_00ff_00ff).wrapping_mul(100 << 16 | 1) >> 16;
    (w & 0x0000_ffff_0000_ffff).wrapping_mul(10_000 << 32 | 1) >> 32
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
