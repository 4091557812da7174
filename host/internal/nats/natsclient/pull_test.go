package natsclient

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestPullsAreSmallOnlyBesideALiveFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pulls{nearby: mostPull}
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

func TestPullsShrinkAfterALostConnectionAndGrowAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pulls{nearby: cautiousPull}
		want := func(when string, size int) {
			t.Helper()
			if got := p.size(&feed{}); got != size {
				t.Errorf("%s: %d bytes, want %d", when, got, size)
			}
		}
		p.askedForBacklog()
		time.Sleep(blameFor)
		p.disconnected()
		want("lost while idle", cautiousPull)
		for _, size := range []int{128 << 10, 32 << 10, smallestPull, smallestPull} {
			p.askedForBacklog()
			p.disconnected()
			want("lost after a pull", size)
		}
		time.Sleep(regrowAfter)
		want("later", 2*smallestPull)
		time.Sleep(1000 * regrowAfter)
		want("much later", cautiousPull)
	})
}

func TestPullsCoverTheRoundTripToADistantServer(t *testing.T) {
	for roundTrip, want := range map[time.Duration]int{time.Millisecond: cautiousPull, time.Second / 64: 1 << 20, time.Second: mostPull} {
		p := pulls{nearby: cautiousPull}
		p.answered(roundTrip)
		if got := p.size(&feed{}); got != want {
			t.Errorf("%s away: %d bytes, want %d", roundTrip, got, want)
		}
	}
}
