package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// numbered returns a config that reads n jobs, each with its number and one
// record of the given size, and appends their numbers to processed.
func numbered(n int, size func(i int) int, processed *[]int) Config[int] {
	next := 0
	return Config[int]{
		Read: func(j *Job[int]) error {
			if next == n {
				return io.EOF
			}
			j.Data = next
			j.Batch().Add(&engine.Record{Record: abi.Record{Payload: make([]byte, size(next))}})
			next++
			return nil
		},
		Extract: func(*Job[int]) error { return nil },
		Process: func(j *Job[int]) error {
			*processed = append(*processed, j.Data)
			return nil
		},
	}
}

func large(int) int { return smallBatchBytes }

func run(ctx context.Context, c Config[int]) error {
	d := New(c)
	defer d.Wait()
	return d.Run(ctx)
}

// eachMode runs a test on simulated time, with each way to share out the work.
func eachMode(t *testing.T, test func(t *testing.T, workers int, blocks bool)) {
	for _, workers := range []int{1, 2, 5} {
		for _, blocks := range []bool{false, true} {
			t.Run(fmt.Sprintf("workers=%d,blocks=%v", workers, blocks), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { test(t, workers, blocks) })
			})
		}
	}
}

func TestJobsAreProcessedInOrder(t *testing.T) {
	eachMode(t, func(t *testing.T, workers int, blocks bool) {
		const n = 500
		var processed []int
		var extracted [n]int
		c := numbered(n, func(int) int { return rand.N(2 * smallBatchBytes) }, &processed)
		c.Workers, c.ReadBlocks = workers, blocks
		c.Extract = func(j *Job[int]) error {
			time.Sleep(rand.N(time.Second))
			extracted[j.Data]++
			return nil
		}
		process := c.Process
		c.Process = func(j *Job[int]) error {
			if j.Data != len(processed) || extracted[j.Data] != 1 {
				return fmt.Errorf("job %d came in place %d, after %d extractions", j.Data, len(processed), extracted[j.Data])
			}
			return process(j)
		}
		if err := run(t.Context(), c); err != nil || len(processed) != n {
			t.Errorf("processed %d jobs: %v", len(processed), err)
		}
	})
}

func TestEveryWorkerExtracts(t *testing.T) {
	eachMode(t, func(t *testing.T, workers int, blocks bool) {
		c := numbered(workers, large, new([]int))
		c.Workers, c.ReadBlocks = workers, blocks
		var started atomic.Int32
		all := make(chan struct{})
		c.Extract = func(*Job[int]) error {
			if int(started.Add(1)) == workers {
				close(all)
			}
			<-all // synctest reports a deadlock unless all run at once
			return nil
		}
		// The engine's goroutine extracts only when it finds the queue empty, so leave it out.
		if !blocks {
			c.Workers++
		}
		if err := run(t.Context(), c); err != nil {
			t.Error(err)
		}
	})
}

func TestReadAheadIsBounded(t *testing.T) {
	for size, want := range map[int]int{1: 7, smallBatchBytes: 7, limit.RecordBytes: 3} {
		synctest.Test(t, func(t *testing.T) {
			var reads atomic.Int32
			c := numbered(100, func(int) int { reads.Add(1); return size }, nil)
			c.Workers, c.ReadBlocks, c.ReadAhead = 2, true, 7
			failure := errors.New("the sink is full")
			c.Process = func(*Job[int]) error {
				synctest.Wait()
				return failure
			}
			if err := run(t.Context(), c); !errors.Is(err, failure) || int(reads.Load()) != want {
				t.Errorf("records of %d bytes: got %v after %d reads, want %d", size, err, reads.Load(), want)
			}
		})
	}
}

func TestJobsBeforeAReadErrorAreProcessed(t *testing.T) {
	eachMode(t, func(t *testing.T, workers int, blocks bool) {
		var processed []int
		c := numbered(3, large, &processed)
		c.Workers, c.ReadBlocks = workers, blocks
		read := c.Read
		c.Read = func(j *Job[int]) error {
			if err := read(j); err != nil {
				return fmt.Errorf("connection lost: %w", err)
			}
			return nil
		}
		err := run(t.Context(), c)
		if _, ok := errors.AsType[*ReadError](err); !ok || !slices.Equal(processed, []int{0, 1, 2}) {
			t.Errorf("got %v after jobs %v", err, processed)
		}
	})
}

func TestTheEndOfTheContextStopsTheReading(t *testing.T) {
	eachMode(t, func(t *testing.T, workers int, blocks bool) {
		ctx, cancel := context.WithCancelCause(t.Context())
		stopped := errors.New("stopped")
		c := numbered(-1, large, nil)
		c.Workers, c.ReadBlocks = workers, blocks
		c.Process = func(*Job[int]) error { cancel(stopped); return nil }
		if err := run(ctx, c); !errors.Is(err, stopped) {
			t.Errorf("got %v", err)
		}
	})
}

type pluginFunc func(request, reply []byte) ([]byte, error)

func (f pluginFunc) Call(_ abi.Op, request, reply []byte) ([]byte, error) { return f(request, reply) }

func TestPanicsBecomeFatalErrors(t *testing.T) {
	eachMode(t, func(t *testing.T, workers int, blocks bool) {
		panics := func(*Job[int]) error { panic("a bug") }
		c := numbered(-1, large, new([]int))
		c.Workers, c.ReadBlocks = workers, blocks
		inRead, inExtract := c, c
		inRead.Read, inExtract.Extract = panics, panics
		errs := map[string]error{"read": run(t.Context(), inRead), "extract": run(t.Context(), inExtract)}

		d := New(c)
		defer d.Wait()
		if begin := d.Begin(pluginFunc(func(_, _ []byte) ([]byte, error) { panic("a bug") })); begin != nil {
			_, errs["add"] = begin(abi.OpAdd, nil, nil)()
		}
		for task, err := range errs {
			if fatal.As(err) == nil {
				t.Errorf("a panic in %s gave %v", task, err)
			}
		}
	})
}

// A pipeline whose input is silent has one worker, which waits in Read and holds
// no batch. The engine's calls must still run side by side.
func TestCallsRunInParallelWhileReadWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workers = 4
		var d *Driver[int]
		var waiting atomic.Pointer[Job[int]]
		end := make(chan struct{})
		c := numbered(1, large, nil)
		c.Workers, c.ReadBlocks = workers, true
		read := c.Read
		c.Read = func(j *Job[int]) error {
			err := read(j)
			if err != nil {
				waiting.Store(j)
				<-end
			}
			return err
		}
		c.Process = func(*Job[int]) error {
			defer close(end)
			synctest.Wait()
			begin := d.Begin(pluginFunc(func(request, reply []byte) ([]byte, error) {
				time.Sleep(time.Second)
				return append(reply, request...), nil
			}))
			start := time.Now()
			var waits []func() ([]byte, error)
			for i := range workers - 1 {
				waits = append(waits, begin(abi.OpAdd, []byte{byte(i)}, nil))
			}
			for i, wait := range waits {
				if reply, err := wait(); err != nil || !slices.Equal(reply, []byte{byte(i)}) {
					t.Errorf("call %d gave %v, %v", i, reply, err)
				}
			}
			if took := time.Since(start); took != time.Second {
				t.Errorf("calls of a second each took %v together", took)
			}
			synctest.Wait()
			if d.workers != 1 || waiting.Load().batch != nil {
				t.Errorf("an idle driver has %d workers, and the batch %v", d.workers, waiting.Load().batch)
			}
			return nil
		}
		d = New(c)
		defer d.Wait()
		if err := d.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
}
