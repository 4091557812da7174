package number

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"strconv"
)

// spelling is the text of a number, taken apart.
type spelling struct {
	negative bool
	digits   []byte // from the first to the last that is not zero, and the point if it stands between them
	count    int    // of those digits
	scale    int
}

// Parse reads a number such as 12, -0.5, +.5 or 1e6, with any spaces around it. It reports false for any other text,
// and for a number beyond the greatest float.
func Parse(text []byte) (n Number, ok bool) {
	if digits, scale, ok := ParseShort(text); ok {
		return Number{short: digits, scale: scale}, true
	}
	text = bytes.TrimSpace(text)
	var s spelling
	if !s.read(text) {
		return n, false
	}
	if s.scale <= MaxDigits && s.count-min(s.scale, 0) <= MaxDigits {
		return s.decimal(), true
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return Float(f), err == nil
}

// ParseShort reads the usual number, which has up to 18 digits and no exponent. It drops the zeros at the end of a fraction.
func ParseShort(text []byte) (digits int64, scale int, ok bool) {
	sign, count, point := int64(1), 0, -1
	for i, c := range text {
		switch {
		case c-'0' < 10:
			digits, count = digits*10+int64(c-'0'), count+1
		case c == '.' && point < 0:
			point = count
		case c == '-' && i == 0:
			sign = -1
		default:
			return 0, 0, false
		}
	}
	if point >= 0 {
		scale = count - point
	}
	for i := len(text) - 1; scale > 0 && text[i] == '0'; i-- {
		digits, scale = digits/10, scale-1
	}
	return sign * digits, scale, count > 0 && count <= 18
}

func (s *spelling) read(text []byte) bool {
	if e := bytes.IndexAny(text, "eE"); e >= 0 {
		exponent, err := strconv.ParseInt(string(text[e+1:]), 10, 32)
		if errors.Is(err, strconv.ErrSyntax) { // one that is out of range is the nearest that fits
			return false
		}
		text, s.scale = text[:e], -int(exponent)
	}
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		s.negative, text = text[0] == '-', text[1:]
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	if len(whole)+len(fraction) == 0 || !allDigits(whole) || !allDigits(fraction) {
		return false
	}
	significant := bytes.TrimRight(text, "0.")
	s.scale += countDigits(significant) - len(whole)
	s.digits = bytes.TrimLeft(significant, "0.")
	s.count = countDigits(s.digits)
	if s.count == 0 {
		s.scale = 0
	}
	return true
}

func allDigits(text []byte) bool { return len(bytes.TrimLeft(text, "0123456789")) == 0 }

func countDigits(text []byte) int { return len(text) - bytes.Count(text, []byte(".")) }

// decimal returns the number exactly, however long it is.
func (s *spelling) decimal() Number {
	var long *big.Int // the digits before those in short
	var short int64
	inShort := 0
	for _, c := range s.digits {
		if c == '.' {
			continue
		}
		if inShort == 18 {
			long, short, inShort = appendDigits(long, short, inShort), 0, 0
		}
		short, inShort = short*10+int64(c-'0'), inShort+1
	}
	n := Number{short: short, scale: s.scale}
	if long != nil || s.scale < 0 {
		n = fromLong(appendDigits(long, short, inShort), s.scale)
	}
	if s.negative {
		return Negate(n)
	}
	return n
}

func appendDigits(to *big.Int, digits int64, count int) *big.Int {
	if to == nil {
		return big.NewInt(digits)
	}
	return to.Add(to.Mul(to, longPower(count)), big.NewInt(digits))
}

// digitsOf returns a finite float as a decimal of any length, with a count of significant digits, or with as few as
// identify the float if count is negative.
func digitsOf(f float64, count int) Number {
	var text [32]byte
	var s spelling
	s.read(strconv.AppendFloat(text[:0], f, 'e', count-1, 64))
	return s.decimal()
}

// Significant returns a float rounded to a count of significant digits, or to its shortest digits if count is negative.
func Significant(f float64, count int) Number {
	if !Float(f).IsFinite() {
		return Float(f)
	}
	return digitsOf(f, count).bounded()
}

// AppendJSON appends all the digits of a decimal, and the shortest digits that read back as a float. One that is not finite is null.
func (n Number) AppendJSON(dst []byte) []byte {
	if n.IsFloat() {
		return appendFloat(dst, n.Float64())
	}
	start := len(dst)
	if n.long != nil {
		dst = n.long.Append(dst, 10)
	} else {
		dst = strconv.AppendInt(dst, n.short, 10)
	}
	if n.scale == 0 {
		return dst
	}
	if dst[start] == '-' {
		start++
	}
	for len(dst)-start <= n.scale {
		dst = insert(dst, start, '0')
	}
	return insert(dst, len(dst)-n.scale, '.')
}

func insert(text []byte, i int, c byte) []byte {
	text = append(text, 0)
	copy(text[i+1:], text[i:])
	text[i] = c
	return text
}

func appendFloat(dst []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return append(dst, "null"...)
	case size < 1e-6 || size >= 1e21:
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, 64)
}
