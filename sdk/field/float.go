package field

import (
	"bytes"
	"strconv"
	"unsafe"
)

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// parseFloat reads a decimal number. If it cannot, cause is the end of a sentence that says why.
func parseFloat(text []byte) (f float64, cause string) {
	if f, ok := parseShortFloat(text); ok {
		return f, ""
	}
	text = bytes.TrimSpace(text)
	// strconv would also take "inf", "NaN", hexadecimal and underscores.
	for _, c := range text {
		if !isDigit(c) && c != '.' && c != '-' && c != '+' && c|0x20 != 'e' {
			if c == ',' && len(bytes.Trim(text, "0123456789+-.,eE '")) == 0 {
				return 0, ", with a decimal comma or a thousands separator: write numbers like 1234.5"
			}
			return 0, ", not a number"
		}
	}
	f, err := strconv.ParseFloat(unsafe.String(unsafe.SliceData(text), len(text)), 64)
	switch {
	case err == nil:
		return f, ""
	case f != 0:
		return 0, ", beyond the greatest number, 1.8e308"
	}
	return 0, ", not a number"
}

// parseShortFloat reads up to 15 digits with no exponent. They and their scale
// are both exact as floats, so one division rounds correctly.
func parseShortFloat(text []byte) (f float64, ok bool) {
	sign := 1.0
	if len(text) > 0 && text[0] == '-' {
		sign, text = -1, text[1:]
	}
	if len(text) == 0 || len(text) >= len(powersOfTen) {
		return 0, false
	}
	var digits int64
	scale := 0
	for i, c := range text {
		if isDigit(c) {
			digits = digits*10 + int64(c-'0')
			continue
		}
		if c != '.' || scale > 0 || i == len(text)-1 {
			return 0, false
		}
		scale = len(text) - 1 - i
	}
	return sign * float64(digits) / powersOfTen[scale], true
}
