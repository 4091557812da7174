package eventtime

import "encoding/binary"

// Parse reads a time. Spaces around it are ignored. An error says what is
// wrong, but does not quote the text.
func (p *Parser) Parse(text []byte) (int64, error) {
	// This is the fast path for RFC 3339. It reads eight bytes at a time and avoids
	// function calls, which are slow in Wasm. Any other text goes to parse.
	if !p.detect || len(text) < len("2006-01-02T15:04:05") {
		return p.parse(text)
	}
	// The XOR with a pattern turns each digit into its value, and each expected separator into zero.
	date := binary.LittleEndian.Uint64(text) ^ 0x2d30302d30303030       // 0000-00-
	middle := uint64(binary.LittleEndian.Uint32(text[8:]))              // 00T
	clock := binary.LittleEndian.Uint64(text[11:]) ^ 0x30303a30303a3030 // 00:00:00
	day, separator := middle&0xffff^0x3030, byte(middle>>16)
	if aboveNine(date)|aboveNine(day)|aboveNine(clock)|date&0xff0000ff00000000|clock&0x0000ff0000ff0000 != 0 ||
		separator != 'T' && separator != ' ' {
		return p.parse(text)
	}
	date, day, clock = pairs(date), pairs(day)&0xff, pairs(clock)
	year, month := date&0xff*100+date>>16&0xff, date>>40&0xff
	hour, minute, second := clock&0xff, clock>>24&0xff, clock>>48&0xff
	const over28 = 0x3bbeecc // for each month of a common year, two bits that hold its days beyond 28
	if year-1678 > 2261-1678 || month-1 > 11 || day-1 >= 28+over28>>(month*2&63)&3 || hour > 23 || minute > 59 || second > 59 {
		return p.parse(text)
	}
	seconds := daysSince1970(uint32(year), uint32(month), uint32(day))*secondsPerDay + int64(hour*3600+minute*60+second)

	i, nanos := len("2006-01-02T15:04:05"), 0
	if i+1 < len(text) && text[i] == '.' && text[i+1]-'0' < 10 {
		start := i + 1
		for i = start; i < len(text) && i < start+9 && text[i]-'0' < 10; i++ {
			nanos = nanos*10 + int(text[i]-'0')
		}
		nanos *= nanosPerDigit[i-start]
	}
	switch zone := text[i:]; {
	case len(zone) == 1 && zone[0] == 'Z':
	case len(zone) == 0:
		if p.zone.location != nil {
			seconds = p.zone.toUTC(seconds)
		}
	case len(zone) == len("+01:00") && zone[3] == ':', len(zone) == len("+0100"):
		offset := (uint64(binary.LittleEndian.Uint16(zone[1:])) | uint64(binary.LittleEndian.Uint16(zone[len(zone)-2:]))<<16) ^ 0x30303030
		hours, minutes := pairs(offset)&0xff, pairs(offset)>>16&0xff
		sign := ',' - int64(zone[0]) // in ASCII, the comma lies between plus and minus
		if aboveNine(offset) != 0 || hours > 23 || minutes > 59 || sign*sign != 1 {
			return p.parse(text)
		}
		seconds -= sign * int64(hours*3600+minutes*60)
	default:
		return p.parse(text)
	}
	return seconds*1e9 + int64(nanos), nil
}

// aboveNine returns zero if no byte of w is above nine.
func aboveNine(w uint64) uint64 { return (w | (w + 0x7676767676767676)) & 0x8080808080808080 }

// pairs replaces each digit in w by the two-digit number that starts with it.
func pairs(w uint64) uint64 { return w*10 + w>>8 }
