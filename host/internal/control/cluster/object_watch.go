package cluster

import (
	"context"
	"log/slog"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

// objectWatch notices when the object stream is rewound. No consumer reads that stream, so it probes the stream
// periodically.
type objectWatch struct {
	shared  *sharedState
	objects store.Objects
	modules *Modules
	log     *slog.Logger

	last       jetstream.StreamPosition // of the stream's newest message at the previous probe
	unverified store.Object             // see view
	checked    *uint64                  // the host's count of rewinds when the plugins were last checked
}

func (w *objectWatch) probe(ctx context.Context) {
	rewound, err := w.advance(ctx)
	if rewound {
		w.log.Error(rewoundMessage, "stream", w.objects.Stream,
			"way_on", "the pipelines that are running go on, and take new checkpoints at once")
		w.handleRewind()
	}
	// The first probe checks the plugins too, because the stream may have been rewound while no host ran.
	if rewinds := w.shared.rewinds(); err == nil && (w.checked == nil || rewinds != *w.checked) {
		err = w.modules.restore(ctx, w.shared.sortedDefinitions())
		if err == nil {
			w.checked = &rewinds
		}
	}
	if err != nil {
		w.log.Debug("the object stream will be looked at again", "cause", err)
	}
}

func (w *objectWatch) handleRewind() {
	w.shared.mu.Lock()
	defer w.shared.mu.Unlock()
	w.shared.objectRewinds++
	w.shared.saveStateAgain()
}

// advance moves on to the stream's newest message. It reports whether the stream has lost the message that was newest at the
// previous probe, or a checkpoint that was stored since. The latter also reveals a loss from before this host started.
func (w *objectWatch) advance(ctx context.Context) (rewound bool, err error) {
	objects := w.objects
	w.shared.mu.Lock()
	if w.shared.view.unverified.First > w.unverified.First {
		w.unverified = w.shared.view.unverified
	}
	w.shared.view.unverified = store.Object{}
	w.shared.mu.Unlock()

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
