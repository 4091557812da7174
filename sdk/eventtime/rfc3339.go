package eventtime

import "encoding/binary"

// Parse reads a time. Spaces around it are ignored. The error says what is
// wrong and leaves quoting the text to the caller.
func (p *Parser) Parse(text []byte) (int64, error) {
	// Everyday RFC 3339 is read here, a word at a time and without the calls
	// that are dear in Wasm. Whatever is in doubt goes to parse.
	if !p.iso || len(text) < len("2006-01-02T15:04:05") {
		return p.parse(text)
	}
	// Against a pattern of zeros each digit leaves its value and each separator nothing.
	date := binary.LittleEndian.Uint64(text) ^ 0x2d30302d30303030       // 0000-00-
	middle := uint64(binary.LittleEndian.Uint32(text[8:]))              // 00T
	clock := binary.LittleEndian.Uint64(text[11:]) ^ 0x30303a30303a3030 // 00:00:00
	day, separator := middle&0xffff^0x3030, byte(middle>>16)
	if aboveNine(date)|aboveNine(day)|aboveNine(clock)|date&0xff0000ff00000000|clock&0x0000ff0000ff0000 != 0 || separator != 'T' && separator != ' ' {
		return p.parse(text)
	}
	date, day, clock = pairs(date), pairs(day)&0xff, pairs(clock)
	year, month := date&0xff*100+date>>16&0xff, date>>40&0xff
	hour, minute, second := clock&0xff, clock>>24&0xff, clock>>48&0xff
	const over28 = 0x3bbeecc // two bits for each month of a common year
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
		sign := ',' - int64(zone[0]) // the comma lies between plus and minus
		if aboveNine(offset) != 0 || hours > 23 || minutes > 59 || sign*sign != 1 {
			return p.parse(text)
		}
		seconds -= sign * int64(hours*3600+minutes*60)
	default:
		return p.parse(text)
	}
	return seconds*1e9 + int64(nanos), nil
}

// aboveNine is zero if no byte of w is.
func aboveNine(w uint64) uint64 { return (w | (w + 0x7676767676767676)) & 0x8080808080808080 }

// pairs puts in each byte the number that its digit and the next one make.
func pairs(w uint64) uint64 { return w*10 + w>>8 }
