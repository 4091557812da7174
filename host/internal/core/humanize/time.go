package humanize

import "time"

// Time formats t as RFC 3339 in UTC, with as many decimals as it needs.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// OptionalTime is like [Time], but returns "" for the zero time.
func OptionalTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return Time(t)
}

// UnixNano is like [Time], for a time in nanoseconds since the Unix epoch.
func UnixNano(nanos int64) string { return Time(time.Unix(0, nanos)) }
