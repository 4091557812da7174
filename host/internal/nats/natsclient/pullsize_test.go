package natsclient

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestPullsAreSmallOnlyBesideALiveFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pullSizer{nearby: maxPullBytes}
		live, behind := &pullConsumer{}, &pullConsumer{}
		want := func(when string, pc *pullConsumer, size int) {
			t.Helper()
			if got := p.size(pc); got != size {
				t.Errorf("%s: %d bytes, want %d", when, got, size)
			}
		}
		p.answered(time.Second / 256)
		want("alone", behind, maxPullBytes)
		p.caughtUp(live)
		want("the live consumer", live, maxPullBytes)
		want("a distant broker", behind, 512<<10)
		p.answered(100 * time.Microsecond)
		p.answered(time.Second)
		want("a near broker", behind, minPullBytes)
		time.Sleep(liveFor + 1)
		want("alone again", behind, maxPullBytes)
	})
}

func TestPullsShrinkAfterALostConnectionAndGrowAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := pullSizer{nearby: initialPullBytes}
		want := func(when string, size int) {
			t.Helper()
			if got := p.size(&pullConsumer{}); got != size {
				t.Errorf("%s: %d bytes, want %d", when, got, size)
			}
		}
		p.askedForBacklog(nil, initialPullBytes)
		time.Sleep(shrinkWithin)
		p.disconnected()
		want("lost while idle", initialPullBytes)
		for _, size := range []int{128 << 10, 32 << 10, minShrunkPullBytes, minShrunkPullBytes} {
			p.askedForBacklog(nil, initialPullBytes)
			p.disconnected()
			want("lost after a pull", size)
		}
		time.Sleep(regrowAfter)
		want("later", 2*minShrunkPullBytes)
		time.Sleep(1000 * regrowAfter)
		want("much later", initialPullBytes)
	})
}

func TestPullsCoverTheRoundTripToADistantServer(t *testing.T) {
	for roundTrip, want := range map[time.Duration]int{time.Millisecond: initialPullBytes, time.Second / 64: 1 << 20,
		time.Second: maxPullBytes} {
		p := pullSizer{nearby: initialPullBytes}
		p.answered(roundTrip)
		if got := p.size(&pullConsumer{}); got != want {
			t.Errorf("%s away: %d bytes, want %d", roundTrip, got, want)
		}
	}
}

func TestOneSteadyBacklogGetsLargePulls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, one, other := pullSizer{nearby: initialPullBytes}, &pullConsumer{}, &pullConsumer{}
		read := func(bytesPerSecond int, consumers ...*pullConsumer) (size int) {
			for began := time.Now(); time.Since(began) < 5*time.Second; {
				for _, pc := range consumers {
					size = p.size(pc)
					p.askedForBacklog(pc, size)
					time.Sleep(time.Duration(size) * time.Second / time.Duration(bytesPerSecond))
				}
			}
			return size
		}
		want := func(when string, got, size int) {
			t.Helper()
			if got != size {
				t.Errorf("%s: %d bytes, want %d", when, got, size)
			}
		}
		want("slowly", read(20<<20, one), initialPullBytes)
		want("beside another backlog", read(200<<20, one, other), initialPullBytes)
		want("fast and alone", read(200<<20, one), steadyPullBytes)
		want("another consumer meanwhile", p.size(other), initialPullBytes)
		p.disconnected()
		want("after a lost connection", read(200<<20, one), initialPullBytes)
		time.Sleep(steadyPause)
		want("much later", read(200<<20, one), steadyPullBytes)
	})
}
