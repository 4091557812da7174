package field

import (
	"bytes"
	"strconv"
	"unsafe"
)

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// Float returns a number, which may also come as a string. It is never NaN or infinite.
func (v *Value) Float() (float64, error) {
	if v.Kind() != Number && v.Kind() != String {
		return 0, v.isNot("a number")
	}
	// Up to 15 digits and their scale are both exact as floats, so one division rounds correctly.
	text, _ := v.Plain()
	if len(text) > 0 && len(text) < len(powersOfTen) {
		i, sign, digits, scale := 0, 1.0, int64(0), 0
		if text[0] == '-' {
			i, sign = 1, -1
		}
		for last := len(text) - 1; i <= last; i++ {
			if c := text[i]; isDigit(c) {
				digits = digits*10 + int64(c-'0')
				if i == last {
					return sign * float64(digits) / powersOfTen[scale], nil
				}
			} else if c == '.' && scale == 0 {
				scale = last - i
			} else {
				break
			}
		}
	}
	text, _ = v.Text()
	f, cause := parseFloat(text)
	if cause != "" {
		return 0, v.wrong(shorten(v.JSON()) + cause)
	}
	return f, nil
}

// parseFloat reads a decimal number. If it cannot, cause is the end of a sentence that says why.
func parseFloat(text []byte) (f float64, cause string) {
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
