package eventtime

import "errors"

// These formats are numbers that do not count seconds, or parts of one, since 1970.
const (
	unixDays    = "unix_days"
	excel       = "excel"
	dotnetTicks = "dotnet_ticks"
	filetime    = "filetime"
)

// The day from which each format counts, in seconds since 1970.
const (
	excelEpoch    = -25569 * secondsPerDay  // 1899-12-30
	filetimeEpoch = -134774 * secondsPerDay // 1601-01-01
	dotnetEpoch   = -719162 * secondsPerDay // 0001-01-01
)

// Excel counts a 29 February 1900 that never was, and other spreadsheets do not. They agree from 1 March 1900 on.
const firstExcelDay = 61

var errEarlyExcel = errors.New("a spreadsheet's date must be at least 61, which is 1900-03-01; one below 1 is a time of day without a date")

// otherTime reads the number in one of the formats above.
func (d *decimal) otherTime(format string, z *zone) (int64, error) {
	var seconds, nanos int64
	var ok bool
	switch format {
	case unixDays:
		seconds, nanos, ok = d.days()
	case excel:
		seconds, nanos, ok = d.days()
		if ok && seconds < firstExcelDay*secondsPerDay {
			return 0, errEarlyExcel
		}
		seconds += excelEpoch
	case dotnetTicks:
		seconds, nanos, ok = d.ticks()
		seconds += dotnetEpoch
	case filetime:
		seconds, nanos, ok = d.ticks()
		seconds += filetimeEpoch
	}
	if ok && format != filetime && z.location != nil {
		seconds = z.toUTC(seconds)
	}
	t, err := toNanos(seconds, nanos)
	if !ok || err != nil {
		return 0, errors.New("in the time format " + format + " " + errRange.Error())
	}
	return t, nil
}

// ticks reads the number as a count of 100 nanoseconds.
func (d *decimal) ticks() (seconds, nanos int64, ok bool) {
	n, ok := d.scaled(0)
	return n / 1e7, n % 1e7 * 100, ok && n >= 0
}

// days reads the number as days. Few times of day are exact as a decimal
// fraction of a day, so the result is rounded. It is a whole second if the
// number is that second rounded to the decimals that are written, as 0.45833
// is 11:00:00. Otherwise it is the nearest millisecond, as in a spreadsheet.
func (d *decimal) days() (seconds, nanos int64, ok bool) {
	const scale = 1e13 // the greatest power of ten at which every day in range fits an int64
	n, ok := d.scaled(13)
	days, fraction := n/scale, n%scale
	if fraction < 0 {
		days, fraction = days-1, fraction+scale
	}
	exact := fraction * 864 / 100 // in nanoseconds

	tolerance := int64(secondsPerDay * 1e9 / 2)
	for i := d.decimals(); i > 0 && tolerance > 0; i-- {
		tolerance /= 10
	}
	rounded := (exact + 5e8) / 1e9 * 1e9
	if max(rounded-exact, exact-rounded) > tolerance {
		rounded = (exact + 5e5) / 1e6 * 1e6
	}
	return days*secondsPerDay + rounded/1e9, rounded % 1e9, ok
}
