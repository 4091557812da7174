package field

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// A word is eight bytes of text, the first in the lowest bits.
const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
	zeros = '0' * ones
)

// stringStops marks the first quote, backslash or control byte of a word by
// its high bit. Marks after the first mean nothing.
func stringStops(w uint64) uint64 {
	// Flipping bit 1 puts the quote next to the control bytes, so one comparison finds both.
	return (((w ^ 0x02*ones) - 0x21*ones) | ((w ^ '\\'*ones) - ones)) &^ w & highs
}

// digitStops likewise marks the first byte that is not a digit.
func digitStops(w uint64) uint64 {
	w ^= zeros
	return ((w + 0x76*ones) | w) & highs
}

// at returns 0, which is valid nowhere in JSON, past the end.
func at(doc []byte, i int) byte {
	if uint(i) < uint(len(doc)) {
		return doc[i]
	}
	return 0
}

func expect(doc []byte, i int, c byte) int {
	if at(doc, i) != c {
		return ^i
	}
	return i + 1
}

func isDigit(c byte) bool { return c-'0' < 10 }

func isHex(c byte) bool { return isDigit(c) || (c|0x20)-'a' < 6 }

func skipSpace(doc []byte, i int) int {
	const spaces uint64 = 1<<' ' | 1<<'\t' | 1<<'\n' | 1<<'\r'
	for uint(i) < uint(len(doc)) && spaces>>doc[i]&1 != 0 {
		i++
	}
	return i
}

func scanScalar(doc []byte, i int) (end int, kind Kind, escaped bool) {
	var word string
	switch at(doc, i) {
	case '"':
		end, escaped = scanString(doc, i)
		return end, String, escaped
	case 't':
		word, kind = "true", Bool
	case 'f':
		word, kind = "false", Bool
	case 'n':
		word, kind = "null", Null
	default:
		return scanNumber(doc, i), Number, false
	}
	for k := 1; k < len(word); k++ {
		if at(doc, i+k) != word[k] {
			return ^(i + k), kind, false
		}
	}
	return i + len(word), kind, false
}

func scanString(doc []byte, i int) (end int, escaped bool) {
	for i++; ; i++ {
		for ; i+8 <= len(doc); i += 8 {
			if stops := stringStops(binary.LittleEndian.Uint64(doc[i:])); stops != 0 {
				i += bits.TrailingZeros64(stops) >> 3
				break
			}
		}
		switch c := at(doc, i); {
		case c == '"':
			return i + 1, escaped
		case c < ' ':
			return ^i, false
		case c == '\\':
			escaped = true
			i++
			c = at(doc, i)
			if c == 'u' && hex4(doc, i+1) >= 0 {
				i += 4
			} else if unescape(c) == 0 {
				return ^i, false
			}
		}
	}
}

func scanNumber(doc []byte, i int) int {
	if at(doc, i) == '-' {
		i++
	}
	if at(doc, i) == '0' {
		i++
	} else {
		i = scanDigits(doc, i)
	}
	if i < 0 {
		return i
	}
	if at(doc, i) == '.' {
		i = scanDigits(doc, i+1)
		if i < 0 {
			return i
		}
	}
	if at(doc, i)|0x20 != 'e' {
		return i
	}
	i++
	if at(doc, i) == '+' || at(doc, i) == '-' {
		i++
	}
	return scanDigits(doc, i)
}

func scanDigits(doc []byte, start int) int {
	i := start
	for uint(i) < uint(len(doc)) && doc[i]-'0' < 10 {
		i++
	}
	if i == start {
		return ^i
	}
	return i
}

// hex4 returns the value of four hexadecimal digits, or -1.
func hex4(doc []byte, i int) (r rune) {
	for k := range 4 {
		switch c := at(doc, i+k); {
		case isDigit(c):
			r = r<<4 | rune(c-'0')
		case isHex(c):
			r = r<<4 | rune((c|0x20)-'a'+10)
		default:
			return -1
		}
	}
	return r
}

// unescape returns what c means after a backslash, or 0.
func unescape(c byte) byte {
	switch c {
	case '"', '\\', '/':
		return c
	case 'b':
		return '\b'
	case 'f':
		return '\f'
	case 'n':
		return '\n'
	case 'r':
		return '\r'
	case 't':
		return '\t'
	}
	return 0
}

// appendUnescaped decodes the inside of a string that scanString accepted.
func appendUnescaped(dst, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] != '\\':
			dst = append(dst, text[i])
		case text[i+1] != 'u':
			i++
			dst = append(dst, unescape(text[i]))
		default:
			r := hex4(text, i+2)
			i += 5
			if at(text, i+1) == '\\' && at(text, i+2) == 'u' {
				if pair := utf16.DecodeRune(r, hex4(text, i+3)); pair != utf8.RuneError {
					r = pair
					i += 6
				}
			}
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}
