package sourcereader_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/sourcereader"
	"github.com/wasmark/wasmark/host/internal/stored"
)

var firstSeed = flag.Uint64("sim.seed", 1, "the first seed of the simulation")

// sharingHost is a host with many readers of stream A.
type sharingHost struct {
	jetstreamtest.Client
	server          *jetstreamtest.Server
	streams         sourcereader.SharedStreams
	consumers, made atomic.Int64
	requests        atomic.Int64
	failing         atomic.Bool
	created         int64
	panics          bool
	readers         sync.WaitGroup
}

func newSharingHost(seed uint64) *sharingHost {
	c, random, mu := &sharingHost{}, rand.New(rand.NewPCG(seed, 4)), sync.Mutex{}
	c.server = jetstreamtest.NewServer(jetstream.Config{Name: "A", Subjects: []string{"A.>"}})
	c.created = time.Now().UnixNano()
	c.Client = c.server.Client(func(ctx context.Context, call func(bool) error) error {
		mu.Lock()
		latency, fails := time.Duration(random.IntN(2000))*time.Microsecond, random.IntN(40) == 0
		mu.Unlock()
		c.requests.Add(1)
		if fails && c.failing.Load() {
			return jetstreamtest.ErrTimeout
		}
		if err := retry.Sleep(ctx, latency); err != nil {
			return err
		}
		return call(false)
	})
	return c
}

func options(b jetstream.Broker, streams *sourcereader.SharedStreams) sourcereader.Options {
	return sourcereader.Options{
		Broker: b, SharedStreams: streams, Retrier: &retry.Retrier{}, Log: slog.New(slog.DiscardHandler), ProbeInterval: 15 * time.Second,
	}
}

type countedConsumer struct {
	jetstream.Consumer
	open *atomic.Int64
}

func (f countedConsumer) Close() { f.open.Add(-1) }

func (c *sharingHost) Consume(ctx context.Context, name string, filters []string, from uint64) (jetstream.Consumer, error) {
	consumer, err := c.Client.Consume(ctx, name, filters, from)
	if err != nil {
		return nil, err
	}
	if c.panics {
		consumer = panickingConsumer{consumer}
	}
	c.consumers.Add(1)
	c.made.Add(1)
	return countedConsumer{consumer, &c.consumers}, nil
}

type testReader struct {
	filters []string
	after   uint64
	got     []uint64
	cursor  uint64
	err     error
}

// read follows the stream until ctx ends. It takes no message before stalledUntil.
func (c *sharingHost) read(ctx context.Context, after uint64, stalledUntil time.Time, filters ...string) *testReader {
	r := &testReader{filters: filters, after: after}
	sources := []sourcereader.Source{{Stream: "A", Filters: filters, Binding: stored.Binding{Created: c.created}}}
	m := sourcereader.Open(ctx, sources, stored.InputPosition{Cursors: []stored.Cursor{{Seq: after, Count: 1}}}, nil,
		options(c, &c.streams))
	c.readers.Go(func() {
		defer m.Close()
		for r.err = retry.Sleep(ctx, time.Until(stalledUntil)); r.err == nil; {
			var step sourcereader.Step
			step, r.err = m.Next(ctx, func(_ int, m *jetstream.Message) bool {
				r.got = append(r.got, m.Seq)
				return true
			})
			if r.err == nil {
				r.cursor = step.Position.Cursors[0].Seq
			}
		}
	})
	return r
}

func (r *testReader) wanted(stored []jetstream.Message) (seqs []uint64) {
	for _, m := range stored[r.after:] {
		if len(r.filters) == 0 || len(subject.Uncovered(r.filters, []string{m.Subject})) == 0 {
			seqs = append(seqs, m.Seq)
		}
	}
	return seqs
}

func TestReadersThatComeStallAndFailEachGetTheirOwnMessages(t *testing.T) {
	t.Parallel()
	payload := make([]byte, 96<<10) // so that stalled readers overflow
	for n := range uint64(16 / jetstreamtest.Thinning) {
		synctest.Test(t, func(t *testing.T) {
			seed := *firstSeed + n
			c, random := newSharingHost(seed), rand.New(rand.NewPCG(seed, 5))
			ctx, end := context.WithCancel(t.Context())
			c.failing.Store(true)
			var readers []*testReader
			for stored := range uint64(300) {
				if random.IntN(5) == 0 {
					filters := [][]string{nil, {"A.>"}, {"A.0.0"}, {"A.*.1"}, {"A.2.>", "A.*.2"}, {"A.none"}}[random.IntN(6)]
					stall := time.Duration(random.IntN(3)/2*random.IntN(30)) * time.Second
					readers = append(readers, c.read(ctx, random.Uint64N(stored+1), time.Now().Add(stall), filters...))
				}
				subj := fmt.Sprintf("A.%d.%d", random.IntN(3), random.IntN(3))
				_, _ = c.server.Append("A", jetstream.Message{Subject: subj, Data: payload})
				time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
			}
			c.failing.Store(false)
			time.Sleep(2 * time.Minute)
			consumers, requests := c.consumers.Load(), c.requests.Load()
			time.Sleep(time.Minute)
			requests = c.requests.Load() - requests
			end()
			c.readers.Wait()
			time.Sleep(time.Second)

			stored := c.server.History("A")
			for _, r := range readers {
				if want := r.wanted(stored); !slices.Equal(r.got, want) || r.cursor != 300 || !errors.Is(r.err, context.Canceled) {
					t.Fatalf("-sim.seed %d: %v after %d ended at %d with %v\n got %v\nwant %v",
						seed, r.filters, r.after, r.cursor, r.err, r.got, want)
				}
			}
			if left := c.consumers.Load(); consumers != 1 || requests > 5 || left != 0 {
				t.Fatalf("-sim.seed %d: %d silent readers had %d consumers, made %d requests in a minute and left %d consumers",
					seed, len(readers), consumers, requests, left)
			}
		})
	}
}

func TestAPurgeStopsOnlyTheReadersThatLostSomething(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := newSharingHost(*firstSeed)
		ctx, end := context.WithCancel(t.Context())
		for range 500 {
			_, _ = c.server.Append("A", jetstream.Message{Subject: "A.x"})
		}
		var readers []*testReader
		for i := range uint64(40) {
			readers = append(readers, c.read(ctx, i%2*400, time.Time{}, "A.x"))
		}
		time.Sleep(40 * time.Millisecond) // the shared consumers are under way
		c.server.Remove("A", func(m jetstream.Message) bool { return m.Seq <= 400 })
		time.Sleep(time.Minute)
		end()
		c.readers.Wait()
		time.Sleep(time.Second)
		for _, r := range readers {
			_, stopped := errors.AsType[*fatal.Error](r.err)
			want := r.wanted(c.server.History("A"))
			if stopped != (r.after == 0) || !slices.Equal(r.got, want[:len(r.got)]) || !stopped && len(r.got) != len(want) {
				t.Fatalf("the reader after %d ended with %v, and got %v", r.after, r.err, r.got)
			}
		}
		if made := c.made.Load(); made > 10 {
			t.Errorf("%d readers caught up through %d consumers", len(readers), made)
		}
	})
}

type panickingConsumer struct{ jetstream.Consumer }

func (panickingConsumer) Read(context.Context) ([]jetstream.Message, error) { panic("a bug") }

func TestAPanicInAConsumerStopsItsReadersAndNotTheProcess(t *testing.T) {
	t.Parallel()
	for _, shareFrom := range []int{1, 100} {
		synctest.Test(t, func(t *testing.T) {
			c := newSharingHost(*firstSeed)
			c.panics, c.streams.ShareFrom = true, shareFrom
			ctx, end := context.WithTimeout(t.Context(), time.Minute)
			defer end()
			readers := []*testReader{c.read(ctx, 0, time.Time{}), c.read(ctx, 0, time.Time{})}
			c.readers.Wait()
			time.Sleep(time.Second)
			for _, r := range readers {
				if failure := fatal.As(r.err); failure == nil || failure.Cause != "internal error: a bug" {
					t.Errorf("sharing from %d readers, one ended with %v", shareFrom, r.err)
				}
			}
		})
	}
}
