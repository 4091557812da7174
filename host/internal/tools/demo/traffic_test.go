package demo

import (
	"testing"
	"time"
)

func TestAShopStallsOnceACycleButNotAtTheStart(t *testing.T) {
	for since, want := range map[time.Duration]bool{
		-headStart: false, 10 * time.Second: false, stallAt: true, stallAt + stallFor - orderEvery: true, stallAt + stallFor: false,
		cycle + stallAt: true,
	} {
		if got := stalled(int((since + headStart) / orderEvery)); got != want {
			t.Errorf("%s after the start: stalled is %t", since, got)
		}
	}
}
