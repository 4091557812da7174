package humanize

import (
	"fmt"
	"strconv"
)

// byteUnits is in descending order of size.
var byteUnits = []struct {
	name string
	size int64
}{
	{"TiB", 1 << 40}, {"TB", 1e12}, {"GiB", 1 << 30}, {"GB", 1e9}, {"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}, {"KB", 1e3},
}

// Bytes formats n exactly, in the syntax of a pipeline file, with the largest unit that divides it: 1GiB, 5MB, 17B.
func Bytes(n int64) string {
	for _, u := range byteUnits {
		if n != 0 && n%u.size == 0 {
			return strconv.FormatInt(n/u.size, 10) + u.name
		}
	}
	return strconv.FormatInt(n, 10) + "B"
}

// RoundedSize formats a size that was measured, such as 27.3KiB or 4.1MiB.
func RoundedSize(n int64) string {
	if n < 1<<20 {
		return fmt.Sprintf("%.1fKiB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%.1fMiB", float64(n)/(1<<20))
}

// MemorySize formats a plugin's memory in MiB, KiB or bytes. It never uses a larger unit, so 1GiB is 1024MiB.
func MemorySize(n int64) string {
	switch {
	case n%(1<<20) == 0:
		return fmt.Sprintf("%dMiB", n>>20)
	case n%(1<<10) == 0:
		return fmt.Sprintf("%dKiB", n>>10)
	}
	return fmt.Sprintf("%d bytes", n)
}
