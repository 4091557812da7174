package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/control/pluginstore"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/stored"
	"github.com/wasmark/wasmark/host/internal/wakeup"
)

// A stream is rewound when it is restored from a backup, or loses its last writes.

// rewinds counts the times that the host has found one of its own streams rewound.
func (h *Host) rewinds() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.view.rewinds + h.objectRewinds
}

const (
	rewoundMessage = "the host's own stream has lost its newest messages"
	// shownPipelines bounds the names in one line of the log.
	shownPipelines = 20
)

// controlRewound handles a rewind of the control stream. It is called under the lock, after the view has been corrected.
func (h *Host) controlRewound(changed []string) {
	h.view.rewinds++
	h.heartbeatLost = false
	h.Log.Error(rewoundMessage, "stream", h.States.Table.Stream,
		"pipelines_changed", len(changed), "pipelines", strings.Join(changed[:min(len(changed), shownPipelines)], ","),
		"way_on", "the host has read the stream again, and runs what it holds now: repeat the applies, pauses and deletes that were lost")
	for key, u := range h.view.runs {
		// The stream may have lost a release, and the epochs that it has lost will be used again.
		u.releasedEpoch = 0
		s := h.slots[key]
		if s == nil {
			continue
		}
		if epoch := s.runner.Epoch(); epoch > u.epoch || epoch > 0 && epoch == u.epoch && u.host != h.ID {
			s.epochLost = true
			s.send(discard)
		}
	}
	h.saveStateAgain()
}

// saveStateAgain makes every run store again what a rewound stream may have lost. It is called under the lock.
func (h *Host) saveStateAgain() {
	for _, s := range h.slots {
		if s.runner.Status().Phase == runner.Stopped {
			// Clearing this restarts the run, which stores its fatal error again if it meets it again.
			s.definitionAt = jetstream.StreamPosition{}
		} else {
			s.runner.CheckpointNow()
		}
	}
	wakeup.Send(h.changed)
}

// overtakeState is called after a run was fenced. A run gives way when the state has a later revision than its definition.
// If a rewind has lost that revision, every later run would give way too, so this raises the definition's revision above the
// state's. Such a state comes from a host that has not noticed the rewind yet.
func (h *Host) overtakeState(s *slot) {
	if s.runner.Epoch() == 0 {
		return
	}
	name, _ := stored.SplitKey(s.key)
	state, _, err := h.States.Read(h.ctx, s.key)
	var raised bool
	if err == nil {
		raised, err = h.Definitions.Overtake(h.ctx, name, state.Revision, state.Generation)
	}
	if raised {
		s.runner.Log().Error("the revision that the pipeline last ran has been lost, so the stored one follows it under a new number",
			"lost_revision", state.Revision, "way_on", "apply the pipeline's file again")
	} else if err != nil {
		s.runner.Log().Debug("the next run compares the state with the definition", "cause", err)
	}
}

// objectWatch notices when the object stream is rewound. No consumer reads that stream, so it probes the stream
// periodically.
type objectWatch struct {
	host       *Host
	last       jetstream.StreamPosition // of the stream's newest message at the previous probe
	unverified store.Object             // see view
	checked    *uint64                  // the host's count of rewinds when the plugins were last checked
}

func (w *objectWatch) probe() {
	h := w.host
	rewound, err := w.advance(h.ctx)
	if rewound {
		h.Log.Error(rewoundMessage, "stream", h.States.Objects.Stream,
			"way_on", "the pipelines that are running go on, and take new checkpoints at once")
		h.handleObjectRewind()
	}
	// The first probe checks the plugins too, because the stream may have been rewound while no host ran.
	if rewinds := h.rewinds(); err == nil && (w.checked == nil || rewinds != *w.checked) {
		if err = h.restorePlugins(h.ctx); err == nil {
			w.checked = &rewinds
		}
	}
	if err != nil {
		h.Log.Debug("the object stream will be looked at again", "cause", err)
	}
}

func (h *Host) handleObjectRewind() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.objectRewinds++
	h.saveStateAgain()
}

// advance moves on to the stream's newest message. It reports whether the stream has lost the message that was newest at the
// previous probe, or a checkpoint that was stored since. The latter also reveals a loss from before this host started.
func (w *objectWatch) advance(ctx context.Context) (rewound bool, err error) {
	h, objects := w.host, w.host.States.Objects
	h.mu.Lock()
	if h.view.unverified.First > w.unverified.First {
		w.unverified = h.view.unverified
	}
	h.view.unverified = store.Object{}
	h.mu.Unlock()

	info, err := objects.Broker.Info(ctx, objects.Stream)
	if err != nil {
		return false, err
	}
	history, err := jetstream.CheckHistory(ctx, objects.Broker, &info, w.last)
	rewound = history == jetstream.WentBack
	if err == nil && !rewound && w.unverified.Chunks > 0 {
		rewound, err = objects.Lost(ctx, &info, w.unverified)
	}
	if err == nil {
		w.last, w.unverified = info.End(), store.Object{}
	}
	return rewound, err
}

// restorePlugins stores again each lost plugin that a pipeline needs, if this host has its bytes. Otherwise it logs the
// loss.
func (h *Host) restorePlugins(ctx context.Context) error {
	users := map[string][]*stored.Definition{}
	for _, d := range h.Pipelines() {
		users[d.Plugin] = append(users[d.Plugin], d)
	}
	for digest, pipelines := range users {
		held, err := h.Plugins.HasModule(ctx, digest)
		if err != nil {
			return err
		}
		if held {
			continue
		}
		wasm := h.modules.cached(digest)
		i := slices.IndexFunc(pipelines, func(d *stored.Definition) bool { return isBuiltin(d.PipelineOrStub()) })
		if wasm == nil && i >= 0 {
			wasm, _, _ = loader.Resolve(pipelines[i].PipelineOrStub().Plugin.Ref, "", nil) // the digest is checked below
		}
		if pluginstore.Digest(wasm) != digest {
			h.Log.Error("a plugin has been lost", "plugin", digest, "pipeline", pipelines[0].Name, "pipelines", len(pipelines),
				"way_on", "push it or apply the pipeline's file again, or its pipelines cannot start again")
			continue
		}
		if err := h.Plugins.PutModule(ctx, wasm); err != nil {
			return err
		}
		h.Log.Info("a lost plugin is stored again", "plugin", digest)
	}
	return nil
}
