package sinkwriter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/jetstreamtest"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// testHost is one host's connection to the broker, whose writes a test can intercept.
type testHost struct {
	jetstream.Broker
	// onWrite, if set, stands in for each write. It calls write to let it through.
	onWrite func(msgs []jetstream.Message, write func() (uint64, error)) (uint64, error)
}

func (h *testHost) intercept(msgs []jetstream.Message, write func() (uint64, error)) (uint64, error) {
	if h.onWrite == nil {
		return write()
	}
	return h.onWrite(msgs, write)
}

func (h *testHost) Publish(ctx context.Context, name string, msgs ...jetstream.Message) (uint64, error) {
	return h.intercept(msgs, func() (uint64, error) { return h.Broker.Publish(ctx, name, msgs...) })
}

func (h *testHost) PublishAtomic(ctx context.Context, name string, msgs []jetstream.Message) (uint64, error) {
	return h.intercept(msgs, func() (uint64, error) { return h.Broker.PublishAtomic(ctx, name, msgs) })
}

// pipeline is pipeline p with its sink stream OUT. Its outputs are the numbers from 1 on.
type pipeline struct {
	*jetstreamtest.Server
	t         *testing.T
	guarantee spec.Guarantee
	epoch     uint64 // of the newest run
}

func withPipeline(t *testing.T, guarantee spec.Guarantee, test func(*pipeline)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := jetstreamtest.NewServer(
			jetstream.Config{Name: "OUT", Subjects: []string{"out"}, Atomic: true},
			jetstream.Config{Name: "CONTROL", PerSubject: 1},
		)
		time.Sleep(time.Second) // a stream that is as new as a commit would look as if it had been created again
		test(&pipeline{Server: server, t: t, guarantee: guarantee})
	})
}

// run is one run of the pipeline, on a host of its own.
type run struct {
	*Writer
	*testHost
	ctx      context.Context
	reported []uint64 // the outputs passed to Writer.Stored
}

// start begins a run, which fences all earlier ones. It has yet to claim the marker.
func (p *pipeline) start() *run {
	p.epoch++
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Hour)
	p.t.Cleanup(cancel)
	r := &run{testHost: &testHost{Broker: p.Client(nil)}, ctx: ctx}
	r.Writer = &Writer{
		Sink: (&Sinks{Broker: r.testHost}).Get("OUT"), Requirements: Requirements{Sink: spec.Sink{Stream: "OUT", Guarantee: p.guarantee}},
		Control: "CONTROL", Pipeline: "p", Generation: 1, Retrier: &retry.Retrier{},
		Owner: stored.Owner{Identity: "identity", Epoch: p.epoch, Nonce: fmt.Sprint("nonce", p.epoch)},
		Confirm: func(context.Context) error {
			if r.Owner.Epoch < p.epoch {
				return fatal.ErrFenced
			}
			return nil
		},
		Stored: func(entries []Entry) {
			for _, e := range entries {
				r.reported = append(r.reported, e.Digest.Outputs)
			}
		},
	}
	return r
}

// keepProgress goes on from what the marker says.
func keepProgress(found *stored.CommitProgress) (stored.CommitProgress, error) {
	return *cmp.Or(found, &stored.CommitProgress{}), nil
}

// runTo starts a run that claims the marker and commits the outputs up to last.
func (p *pipeline) runTo(last uint64) *run {
	p.t.Helper()
	r := p.start()
	_, err := r.Claim(r.ctx, false, keepProgress)
	p.wantError(err, nil)
	p.wantError(r.commitTo(last), nil)
	return r
}

func (r *run) commitTo(last uint64) error { return r.Commit(r.ctx, entriesTo(r.Writer, last)) }

func entriesTo(w *Writer, last uint64) (entries []Entry) {
	for n := w.progress.Outputs + 1; n <= last; n++ {
		message := jetstream.Message{Subject: "out", Data: fmt.Append(nil, n)}
		entries = append(entries, Entry{Message: message, Digest: stored.OutputDigest{Outputs: n}, Path: &stored.ReplayPath{}})
	}
	return entries
}

func numbersTo(last uint64) (numbers []uint64) {
	for n := range last {
		numbers = append(numbers, n+1)
	}
	return numbers
}

// outputs returns every output that the sink has stored, those that retention removed included.
func (p *pipeline) outputs() (numbers []uint64) {
	for _, m := range p.History("OUT") {
		if n, err := strconv.ParseUint(string(m.Data), 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// markers returns every marker that has been stored, oldest first.
func (p *pipeline) markers() (markers []stored.Marker) {
	for _, m := range slices.Concat(p.History("OUT"), p.History("CONTROL")) {
		var marker stored.Marker
		if err := store.Decode(&m, stored.MarkerVersion, &marker); err == nil {
			markers = append(markers, marker)
		}
	}
	return markers
}

// counted returns how many outputs the newest marker counts.
func (p *pipeline) counted() uint64 {
	markers := p.markers()
	return markers[len(markers)-1].Progress.Outputs
}

func (p *pipeline) evictAll() { p.Remove("OUT", func(jetstream.Message) bool { return true }) }

func (p *pipeline) wantOutputs(last uint64) {
	p.t.Helper()
	if got := p.outputs(); !slices.Equal(got, numbersTo(last)) {
		p.t.Errorf("the sink has got %v, want 1 to %d", got, last)
	}
}

func (p *pipeline) wantError(err, want error) {
	p.t.Helper()
	if !errors.Is(err, want) {
		p.t.Fatalf("got the error %v, want %v", err, want)
	}
}

func (p *pipeline) wantFatal(err error, cause string) {
	p.t.Helper()
	if e := fatal.As(err); e == nil || e.Risk != fatal.RiskOutput || !strings.Contains(e.Cause, cause) {
		p.t.Errorf("got the error %v, want a fatal one with %q", err, cause)
	}
}

func TestACommitSurvivesTheFailureOfAnyWrite(t *testing.T) {
	faults := map[string]func(write func() (uint64, error)){
		"request lost":                   func(func() (uint64, error)) {},
		"reply lost":                     func(write func() (uint64, error)) { _, _ = write() },
		"request overtaken by its retry": func(write func() (uint64, error)) { time.AfterFunc(time.Minute, func() { _, _ = write() }) },
	}
	// How the outputs in the sink may compare with the marker's count, after any write.
	allowed := map[spec.Guarantee][]int{spec.ExactlyOnce: {0}, spec.AtLeastOnce: {0, 1}, spec.AtMostOnce: {-1, 0}}
	for guarantee := range allowed {
		for name, fault := range faults {
			for failing := range 4 {
				t.Run(fmt.Sprint(guarantee, "/", name, "/", failing), func(t *testing.T) {
					withPipeline(t, guarantee, func(p *pipeline) {
						r, writes := p.runTo(0), 0
						r.onWrite = func(_ []jetstream.Message, write func() (uint64, error)) (uint64, error) {
							defer func() {
								if sent := uint64(len(p.outputs())); !slices.Contains(allowed[guarantee], cmp.Compare(sent, p.counted())) {
									p.t.Errorf("the sink has got %d outputs, and the marker counts %d", sent, p.counted())
								}
							}()
							writes++
							if writes-1 != failing {
								return write()
							}
							fault(write)
							return 0, jetstreamtest.ErrTimeout
						}
						for last := uint64(5); last <= 20; last += 5 {
							p.wantError(r.commitTo(last), nil)
						}
						time.Sleep(2 * time.Minute)
						if _, sure := r.Sent(); !sure || p.counted() != 20 || !slices.Equal(r.reported, numbersTo(20)) {
							p.t.Errorf("the marker counts %d, the writer reported %v, and it is sure: %v", p.counted(), r.reported, sure)
						}
						want := numbersTo(20)
						if guarantee == spec.AtMostOnce && name == "reply lost" { // the marker counts a batch that was never sent
							want = slices.Delete(want, 5*failing, 5*failing+5)
						}
						if got := p.outputs(); !slices.Equal(got, want) {
							p.t.Errorf("the sink has got %v, want %v", got, want)
						}
					})
				})
			}
		}
	}
}

func TestACommitThatIsTooLargeForOneBatchIsSplit(t *testing.T) {
	withPipeline(t, spec.ExactlyOnce, func(p *pipeline) {
		p.runTo(10 * jetstreamtest.MaxBatch)
		p.wantOutputs(10 * jetstreamtest.MaxBatch)
	})
}

func TestAReplacedRunStoresNothing(t *testing.T) {
	for _, guarantee := range []spec.Guarantee{spec.ExactlyOnce, spec.AtMostOnce} {
		for _, evicted := range []bool{false, true} {
			withPipeline(t, guarantee, func(p *pipeline) {
				old := p.runTo(3)
				p.runTo(5)
				if evicted {
					p.evictAll()
				}
				p.wantError(old.commitTo(8), fatal.ErrFenced)
				p.wantOutputs(5)
			})
		}
	}
}

// Between any two writes of a claim, another run may claim and commit, and retention may then remove its marker.
// The first run finds no marker both times, but must not store its outdated progress.
func TestAClaimIsNotFooledByAMarkerThatCameAndWent(t *testing.T) {
	for interrupted := range 3 { // the anchor, the placeholder and the marker
		withPipeline(t, spec.ExactlyOnce, func(p *pipeline) {
			slow, writes := p.start(), 0
			slow.onWrite = func(_ []jetstream.Message, write func() (uint64, error)) (uint64, error) {
				if writes == interrupted {
					p.runTo(5)
					p.evictAll()
				}
				writes++
				return write()
			}
			_, err := slow.Claim(slow.ctx, false, keepProgress)
			p.wantError(err, fatal.ErrFenced)
			if slices.ContainsFunc(p.markers(), func(m stored.Marker) bool { return m.Owner == slow.Owner && m.Progress != nil }) {
				p.t.Errorf("interrupted before write %d, the replaced run stored its progress", interrupted)
			}
		})
	}
}

func TestAClaimDoesNotBuildOnAStaleRead(t *testing.T) {
	withPipeline(t, spec.ExactlyOnce, func(p *pipeline) {
		p.runTo(5)
		r, staleUntil := p.start(), time.Now().Add(time.Second)
		r.Broker = p.Client(func(_ context.Context, call func(bool) error) error { return call(time.Now().Before(staleUntil)) })
		if progress, err := r.Claim(r.ctx, false, keepProgress); err != nil || progress.Outputs != 5 {
			p.t.Errorf("the claim gives %d outputs and %v", progress.Outputs, err)
		}
	})
}

func TestAWriterPutsBackAMarkerThatRetentionRemoved(t *testing.T) {
	withPipeline(t, spec.ExactlyOnce, func(p *pipeline) {
		r := p.runTo(3)
		p.evictAll()
		p.wantError(r.commitTo(6), nil)
		p.wantOutputs(6)
	})
}

func TestAnUnansweredWriteThatRetentionRemovedIsFatal(t *testing.T) {
	withPipeline(t, spec.ExactlyOnce, func(p *pipeline) {
		r := p.runTo(3)
		r.onWrite = func(_ []jetstream.Message, write func() (uint64, error)) (uint64, error) {
			r.onWrite = nil
			_, _ = write()
			p.evictAll()
			return 0, jetstreamtest.ErrTimeout
		}
		p.wantFatal(r.commitTo(6), "got no answer")
		p.wantOutputs(6)
	})
}

func TestASinkThatLosesCommitsEndsTheRun(t *testing.T) {
	notices := map[string]func(*run) error{
		"at the next commit": func(r *run) error { return r.commitTo(9) },
		"while idle":         func(r *run) error { return r.Verify(r.ctx, 0) },
	}
	for name, notice := range notices {
		for _, guarantee := range []spec.Guarantee{spec.ExactlyOnce, spec.AtLeastOnce} {
			t.Run(fmt.Sprint(name, "/", guarantee), func(t *testing.T) {
				withPipeline(t, guarantee, func(p *pipeline) {
					r := p.runTo(3)
					restore := p.BackUp("OUT")
					p.wantError(r.commitTo(6), nil)
					restore()
					time.Sleep(time.Second)
					p.wantError(notice(r), ErrSinkWentBack)
					if guarantee == spec.ExactlyOnce { // the marker that is left tells the next run what to send again
						p.runTo(9)
						p.wantOutputs(9)
					}
				})
			})
		}
		t.Run(name+"/with the marker", func(t *testing.T) {
			withPipeline(t, spec.ExactlyOnce, func(p *pipeline) {
				restore := p.BackUp("OUT")
				r := p.runTo(6)
				restore()
				time.Sleep(time.Second)
				p.wantFatal(notice(r), "and with them the marker")
				p.wantOutputs(0)
			})
		})
	}
}

func TestAMarkerFromOtherStateIsFatalUnlessForced(t *testing.T) {
	for cause, change := range map[string]func(*run){
		"another pipeline named p": func(r *run) { r.Owner.Identity = "other" },
		"results of generation 1":  func(r *run) { r.Generation = 0 },
	} {
		withPipeline(t, spec.ExactlyOnce, func(p *pipeline) {
			p.runTo(3)
			r := p.start()
			change(r)
			_, err := r.Claim(r.ctx, false, keepProgress)
			p.wantFatal(err, cause)
			if progress, err := r.Claim(r.ctx, true, keepProgress); err != nil || progress.Outputs != 0 {
				p.t.Errorf("a forced claim gives %d outputs and %v", progress.Outputs, err)
			}
		})
	}
}
