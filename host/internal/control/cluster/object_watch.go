package cluster

import (
	"context"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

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
