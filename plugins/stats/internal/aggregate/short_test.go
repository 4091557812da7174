package aggregate

import (
	"strconv"
	"testing"
)

func TestEightDigits(t *testing.T) {
	for n := uint64(0); n < 1e8; n += 9999 - n%2 {
		for _, n := range []uint64{n, 1e8 - 1 - n, n / 1e4 * 1e4, n/1e4*1e4 + 9999} {
			got := le.AppendUint64(nil, eightDigits(n)|0x3030303030303030)
			if back, err := strconv.ParseUint(string(got), 10, 64); err != nil || back != n {
				t.Fatalf("%d gives %s", n, got)
			}
		}
	}
}
