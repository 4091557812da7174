package store

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
)

func TestALockHasOneHolderUntilItTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := jetstreamtest.NewServer(jetstream.Config{Name: "C", Subjects: []string{jetstream.Private("C", ">")}, PerSubject: 1})
		table := Table{Broker: server.Client(func(_ context.Context, call func(bool) error) error { return call(false) }), Stream: "C"}
		lock := func() func() {
			unlock, err := table.Lock(t.Context(), "k")
			if err != nil {
				t.Error(err)
			}
			return unlock
		}
		began := time.Now()
		var holders sync.WaitGroup
		for range 8 {
			holders.Go(func() {
				defer lock()()
				time.Sleep(time.Second)
			})
		}
		holders.Wait()
		if took := time.Since(began); took < 8*time.Second || took > 10*time.Second {
			t.Errorf("8 holders of a second each took %s", took)
		}
		began = time.Now()
		lock()
		lock()
		if took := time.Since(began); took < lockTimeout || took > lockTimeout+time.Second {
			t.Errorf("a lock that was never released was taken after %s", took)
		}
	})
}
