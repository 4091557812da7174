package runner

import (
	"context"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/sinkbucket"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// claimedSink is a sink whose marker this run has taken over.
type claimedSink struct {
	writer *sinkwriter.Writer
	bucket *sinkbucket.Writer
	info   jetstream.Info
	sent   stored.CommitProgress // what earlier runs have sent
}

// claimSink prepares the sink of a spec and takes over the pipeline's marker.
// That fences earlier runs, and tells this one how far they got.
func (r *Runner) claimSink(ctx context.Context, active *spec.Pipeline) (claimedSink, error) {
	// Replica settings do not affect results, so use those of the desired spec.
	required := sinkwriter.RequirementsOf(active)
	required.Replicas, required.MinReplicas = r.desired.spec.Sink.Replicas, r.desired.spec.Sink.MinReplicas
	state := r.handle.State()
	w := &sinkwriter.Writer{
		Sink:         r.host.Sinks.Get(required.Stream),
		Requirements: required,
		Control:      r.host.States.Table.Stream,
		Pipeline:     r.def.Key(),
		Owner:        state.Owner,
		Generation:   r.def.Generation,
		Retrier:      &r.retrier,
		Confirm:      r.handle.Confirm,
		Stored:       r.observer.entriesStored,
	}
	claimed := claimedSink{writer: w, bucket: sinkbucket.New(r.host.Broker, &r.retrier, r.desired.spec.Sink)}
	err := r.retrier.Do(ctx, "prepare "+required.Stream, func() (err error) {
		claimed.info, err = w.Sink.Prepare(ctx, &required)
		return err
	})
	if err == nil {
		err = claimed.bucket.Prepare(ctx)
	}
	if err != nil {
		return claimedSink{}, err
	}
	claimed.sent, err = w.Claim(ctx, r.forced, func(marker *stored.CommitProgress) (stored.CommitProgress, error) {
		return sentSoFar(ctx, w, &state, marker)
	})
	if err != nil {
		return claimedSink{}, err
	}
	r.sinkWentBack = false
	return claimed, r.handle.Claimed(ctx, claimed.sent.Outputs)
}

// sentSoFar works out which outputs the sink has, from the state and from the
// marker, which is nil if there is none. Either may have lost its newest writes.
// The outputs are taken from the marker, because it is written together with them.
// The replay path is taken from whichever of the two is further.
func sentSoFar(
	ctx context.Context, w *sinkwriter.Writer, state *stored.State, marker *stored.CommitProgress,
) (stored.CommitProgress, error) {
	sent := state.Progress
	switch {
	case state.NewMarker:
		return sent, nil
	case marker == nil && state.Dirty:
		return sent, fatal.LostOutput("the marker that counts this pipeline's results is gone from stream %s, "+
			"and results may have been sent since the last checkpoint: "+
			"the stream's limits removed it, or it was purged, before the pipeline could recover from a crash", w.Requirements.Stream)
	case marker == nil && w.Requirements.Guarantee == spec.ExactlyOnce:
		return sent, w.Sink.CheckUnmarked(ctx, sent.Sink)
	case marker != nil:
		if sent.Before(marker) {
			sent.ReplayPath = marker.ReplayPath
		}
		sent.OutputDigest, sent.Sink = marker.OutputDigest, marker.Sink
	}
	if w.Requirements.Guarantee == spec.ExactlyOnce {
		return sent, nil
	}

	// With the weaker guarantees the marker is in the control stream, so it and the sink can lose writes independently.
	if newest := state.Checkpoints[0]; newest.Outputs > sent.Outputs {
		sent = stored.CommitProgress{
			OutputDigest: newest.OutputDigest,
			ReplayPath:   stored.ReplayPath{Position: newest.Position},
			Sink:         sent.Sink.Further(newest.Sink),
		}
	}
	if w.Requirements.Guarantee == spec.AtMostOnce {
		return sent, nil
	}
	if lost, err := w.Sink.WentBack(ctx, sent.Sink); !lost {
		return sent, err
	}
	// The sink has lost results. Find the newest checkpoint whose outputs it still has.
	for _, ref := range state.Checkpoints {
		lost, err := w.Sink.WentBack(ctx, ref.Sink)
		if err != nil {
			return sent, err
		}
		if !lost && (ref.Sink.Seq > 0 || ref.Outputs == 0) {
			sent.OutputDigest, sent.Sink = ref.OutputDigest, ref.Sink
			return sent, nil
		}
	}
	return sent, resultsLost(w.Requirements.Stream)
}

// stepBack drops the checkpoints that count outputs which the sink has lost.
// The next execution then starts from an older one, and sends them again.
func (r *Runner) stepBack(ctx context.Context, sink string, sent stored.CommitProgress) error {
	stepped, err := r.handle.StepBack(ctx, sent)
	switch {
	case err != nil:
		return err
	case !stepped:
		return resultsLost(sink)
	}
	r.log.Warn("sending lost results again from an older checkpoint", "stream", sink, "outputs_kept", sent.Outputs)
	return nil
}

func resultsLost(sink string) error {
	return fatal.LostOutput("stream %s has lost results that it had acknowledged, and no checkpoint is old enough to send them again: "+
		"the broker lost its newest writes, or the stream was restored from a backup", sink)
}
