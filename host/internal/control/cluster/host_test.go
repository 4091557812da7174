package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

var quiet = slog.New(slog.DiscardHandler)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBroker(t *testing.T) *natsclient.Conn {
	t.Helper()
	t.Parallel()
	conn, err := natsclient.Open(t.Context(), settings.Settings{DataDir: t.TempDir(), NATSListen: "127.0.0.1:0", Sync: time.Minute}, quiet)
	check(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// join starts a host that can run no plugin, and so holds only paused pipelines.
func join(t *testing.T, b jetstream.Broker, lease time.Duration) *Host {
	t.Helper()
	h, err := Start(t.Context(), Options{Broker: b, Log: quiet, Name: "h", Prefix: "W", Lease: lease, CheckpointInterval: time.Minute})
	check(t, err)
	t.Cleanup(func() { check(t, h.Close()) })
	return h
}

// awaitView waits until a condition on the host's view holds.
func awaitView(t *testing.T, h *Host, what string, holds func(*view) bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := h.shared.await(ctx, func() bool { return holds(&h.shared.view) }); err != nil {
		t.Fatalf("wait until %s: %v", what, err)
	}
}

func put(t *testing.T, h *Host, key string, document any) {
	t.Helper()
	table := h.States.Table
	_, err := h.Broker.Publish(t.Context(), table.Stream, jetstream.Message{Subject: table.Subject(key), Data: store.Encode(document)})
	check(t, err)
}

// storePaused stores a pipeline as an apply and a pause would.
func storePaused(t *testing.T, h *Host, name string, shards int) *stored.Definition {
	t.Helper()
	files, err := spec.Parse(name, fmt.Appendf(nil, `{name: %s, sources: [{stream: IN}], plugin: {ref: "builtin:stats"},
		window: {type: tumbling, size: 10s}, sink: {stream: OUT, subject: out}}`, name))
	check(t, err)
	change, err := h.Definitions.Plan(t.Context(), &definitions.Candidate{File: files[0]}, definitions.ApplyOptions{}, nil)
	check(t, err)
	d := change.After
	d.Version, d.Paused, d.Shards = stored.DefinitionVersion, true, shards
	put(t, h, stored.DefinitionPrefix+name, d)
	return d
}

// applyPaused is storePaused, and waits until a host holds the pipeline.
func applyPaused(t *testing.T, h *Host, name string, shards int) *stored.Definition {
	t.Helper()
	d := storePaused(t, h, name, shards)
	for _, key := range d.Keys() {
		awaitView(t, h, "a host holds "+key, func(v *view) bool { return v.runs[key] != nil && v.holder(v.runs[key]) != "" })
	}
	return d
}

func isEmpty(v *view) bool { return len(v.pipelines) == 0 && len(v.runs) == 0 }

func TestDeletedPipelinesAreForgottenAndTheirNamesCarryOn(t *testing.T) {
	conn := openBroker(t)
	h := join(t, conn, time.Minute)
	for i := range 10 {
		name := fmt.Sprint("p", i)
		applyPaused(t, h, name, 2*(i%2))
		check(t, h.Definitions.Delete(t.Context(), name, nil))
	}
	awaitView(t, h, "the view is empty", isEmpty)
	awaitView(t, join(t, conn, time.Minute), "a new host's view is empty", isEmpty)

	erased, _, err := h.States.Read(t.Context(), "p0")
	check(t, err)
	d := applyPaused(t, h, "p0", 0)
	state, _, err := h.States.Read(t.Context(), "p0")
	check(t, err)
	if d.Generation != 2 || erased.Epoch == 0 || state.Epoch <= erased.Epoch || state.Identity != erased.Identity {
		t.Errorf("the name's next life is generation %d with owner %+v, after %+v", d.Generation, state.Owner, erased.Owner)
	}
}

func TestANameThatIsUsedAgainIsNotLeftToAnOlderHost(t *testing.T) {
	older := peer{Lease: stored.Lease{Definitions: stored.DefinitionVersion, States: stored.StateVersion - 1}}
	for generation, want := range map[uint64]bool{1: true, 2: false} {
		if got := older.canRun(&placementUnit{def: &stored.Definition{Generation: generation}}); got != want {
			t.Errorf("an older host suits generation %d, whose state is not in the view: %t", generation, got)
		}
	}
}

func TestAStateThatComesAfterItsPipelineWasForgottenIsErased(t *testing.T) {
	h := join(t, openBroker(t), time.Minute)
	applyPaused(t, h, "p", 0)
	check(t, h.Definitions.Delete(t.Context(), "p", nil))
	awaitView(t, h, "the view is empty", isEmpty)

	for generation := range uint64(2) {
		put(t, h, stored.StatePrefix+"p", stored.State{
			Version: 1, Owner: stored.Owner{Host: "dead", Epoch: 10 * (generation + 1)}, Generation: generation,
		})
		applyPaused(t, h, "later", 0) // the view has passed the state once it has this
		check(t, h.Definitions.Delete(t.Context(), "later", nil))
		awaitView(t, h, "the view is empty again", isEmpty)
		if state, _, err := h.States.Read(t.Context(), "p"); err != nil || state.Host != "" || state.Generation != 0 {
			t.Errorf("the state is %+v, %v", state, err)
		}
	}
}

// faultyBroker calls fault before some of a real broker's calls, which its error fails.
type faultyBroker struct {
	jetstream.Broker
	fault func(ctx context.Context, call, subject string) error
}

func (b faultyBroker) Publish(ctx context.Context, name string, msgs ...jetstream.Message) (uint64, error) {
	if err := b.fault(ctx, "publish", msgs[0].Subject); err != nil {
		return 0, err
	}
	return b.Broker.Publish(ctx, name, msgs...)
}

func (b faultyBroker) Purge(ctx context.Context, name, filter string, before uint64) error {
	if err := b.fault(ctx, "purge", filter); err != nil {
		return err
	}
	return b.Broker.Purge(ctx, name, filter, before)
}

func (b faultyBroker) Consume(ctx context.Context, name string, filters []string, from uint64) (jetstream.Consumer, error) {
	if err := b.fault(ctx, "consume", ""); err != nil {
		return nil, err
	}
	return b.Broker.Consume(ctx, name, filters, from)
}

func TestASlowPurgeHoldsUpNoHeartbeat(t *testing.T) {
	var purging atomic.Bool
	var beats atomic.Int32
	h := join(t, faultyBroker{openBroker(t), func(ctx context.Context, call, _ string) error {
		if call == "purge" {
			purging.Store(true)
			<-ctx.Done()
		} else if purging.Load() {
			beats.Add(1)
		}
		return nil
	}}, time.Second)
	put(t, h, stored.LeasePrefix+"dead", stored.Lease{Version: stored.LeaseVersion})
	awaitView(t, h, "heartbeats pass the purge", func(*view) bool { return beats.Load() >= 3 })
}

func TestAPanicEndsNeitherTheProcessNorTheHost(t *testing.T) {
	var panicked sync.Map
	h := join(t, faultyBroker{openBroker(t), func(_ context.Context, call, subject string) error {
		if call != "consume" && !strings.Contains(subject, "."+stored.LeasePrefix) {
			return nil
		}
		if _, before := panicked.LoadOrStore(call, true); !before {
			panic("a bug")
		}
		return nil
	}}, time.Second)
	put(t, h, stored.LeasePrefix+"dead", stored.Lease{Version: stored.LeaseVersion})
	awaitView(t, h, "the purge has panicked", func(*view) bool {
		_, done := panicked.Load("purge")
		return done
	})
	applyPaused(t, h, "p", 0)
}

func TestAHostThatIsRefusedNowAndThenTakesNoOtherForDead(t *testing.T) {
	var beats atomic.Int32
	var nearlyFull atomic.Bool
	h := join(t, faultyBroker{openBroker(t), func(_ context.Context, _, subject string) error {
		if nearlyFull.Load() && strings.Contains(subject, stored.LeasePrefix+"h-") && beats.Add(1)%2 == 1 {
			return jetstream.ErrStorageFull
		}
		return nil
	}}, time.Second)
	nearlyFull.Store(true)
	awaitView(t, h, "a heartbeat was refused", func(v *view) bool { return v.resumed != 0 })
	// The other host's later heartbeats are all refused.
	put(t, h, stored.LeasePrefix+"other", stored.Lease{Version: stored.LeaseVersion, Lasts: time.Second})
	awaitView(t, h, "the other host is known", func(v *view) bool { return v.peers["other"] != nil })
	awaitView(t, h, "its lease is long over", func(v *view) bool {
		other := v.peers["other"]
		return other == nil || v.now > other.time+int64(2*time.Second)
	})
	awaitView(t, h, "it counts as alive", func(v *view) bool { return v.alive("other") })
	nearlyFull.Store(false)
	awaitView(t, h, "it counts as dead", func(v *view) bool { return !v.alive("other") })
}

func TestAnApplyStoresAgainAPluginThatOnlyTheCacheHas(t *testing.T) {
	h := join(t, openBroker(t), time.Minute)
	wasm := []byte("a module")
	digest := pluginstore.Digest(wasm)
	check(t, h.Modules.Store(t.Context(), digest, wasm))
	check(t, h.Broker.Purge(t.Context(), h.States.Objects.Stream, ">", 0))
	check(t, h.Modules.Store(t.Context(), digest, wasm))
	_, err := h.Plugins.Module(t.Context(), digest)
	check(t, err)
}

// A consumer is not told when a record is removed, so only comparing positions reveals this loss.
func TestALossIsFoundWhileTheConsumerGoesOn(t *testing.T) {
	h := join(t, openBroker(t), time.Minute)
	table := h.States.Table
	applyPaused(t, h, "kept", 0)
	applyPaused(t, h, "lost", 0)
	check(t, h.Broker.Purge(t.Context(), table.Stream, table.Subject("*.lost"), 0))
	check(t, h.CatchUp(t.Context()))
	if all := h.Pipelines(); len(all) != 1 || all[0].Name != "kept" || h.shared.rewinds() != 1 {
		t.Fatalf("the host has %d pipelines after %d rewinds", len(all), h.shared.rewinds())
	}
	awaitView(t, h, "only one pipeline is run", func(v *view) bool { return len(h.shared.slots) == 1 && len(v.runs) == 1 })

	// The second of these heartbeats is sent after the first loss was counted.
	for range 2 {
		var before int64
		awaitView(t, h, "the view is free", func(v *view) bool { before = v.now; return true })
		wakeup.Send(h.shared.heartbeatNow)
		awaitView(t, h, "a heartbeat comes", func(v *view) bool { return v.now != before })
	}
	check(t, h.Broker.Purge(t.Context(), table.Stream, table.Subject(stored.LeasePrefix+h.ID), 0))
	wakeup.Send(h.shared.heartbeatNow)
	awaitView(t, h, "the heartbeat is missed", func(v *view) bool { return v.rewinds == 2 })
}

func TestReadingTheSameHistoryAgainChangesNothing(t *testing.T) {
	h := join(t, openBroker(t), time.Minute)
	applyPaused(t, h, "deleted", 2)
	check(t, h.Definitions.Delete(t.Context(), "deleted", nil))
	applyPaused(t, h, "kept", 0)
	awaitView(t, h, "one pipeline is left", func(v *view) bool { return len(v.pipelines) == 1 })
	run := h.Runner("kept")
	h.control.rescan(1)
	awaitView(t, h, "the stream is read again", func(v *view) bool { return v.scans > 1 })
	if h.shared.rewinds() != 0 || h.Runner("kept") != run || len(h.Pipelines()) != 1 {
		t.Errorf("the host counts %d rewinds, or has started the pipeline again", h.shared.rewinds())
	}
}

func TestADefinitionOvertakesAStateWhoseRevisionWasLost(t *testing.T) {
	h := join(t, openBroker(t), time.Minute)
	put(t, h, stored.StatePrefix+"p", stored.State{Version: stored.StateVersion, Generation: 3, Revision: 5})
	applyPaused(t, h, "p", 0)
	awaitView(t, h, "the definition is ahead", func(v *view) bool {
		d := v.pipelines["p"].def
		return d.Revision == 6 && d.Generation == 4
	})
}
