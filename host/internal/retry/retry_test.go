package retry

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestStepsThatFailedTogetherDoNotTryAgainTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var steps sync.WaitGroup
		fifthTries := make([]time.Time, 100)
		for i := range fifthTries {
			steps.Go(func() {
				tries := 0
				_ = new(Retrier).Do(t.Context(), "write", func() error {
					tries++
					if tries < 5 {
						return errors.New("no answer")
					}
					fifthTries[i] = time.Now()
					return nil
				})
			})
		}
		steps.Wait()
		moments := map[time.Time]bool{}
		for _, at := range fifthTries {
			moments[at] = true
		}
		if len(moments) < 90 {
			t.Errorf("100 steps tried again at only %d moments", len(moments))
		}
	})
}
