package broker

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestPullsAreSmallOnlyBesideALiveFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pulls
		live, behind := &feed{}, &feed{}
		want := func(when string, f *feed, size int) {
			t.Helper()
			if got := p.size(f); got != size {
				t.Errorf("%s: %d bytes, want %d", when, got, size)
			}
		}
		p.answered(time.Second / 256)
		want("alone", behind, mostPull)
		p.caughtUp(live)
		want("the live feed", live, mostPull)
		want("a distant broker", behind, 512<<10)
		p.answered(100 * time.Microsecond)
		p.answered(time.Second)
		want("a near broker", behind, leastPull)
		time.Sleep(liveFor + 1)
		want("alone again", behind, mostPull)
	})
}
