package runner

import (
	"context"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/output"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// claim takes the marker, and with it learns how far earlier runs have got.
func (s *execution) claim(ctx context.Context) (*sinkwriter.Writer, error) {
	// Replica settings do not affect any output, so those of the newest spec apply.
	need := sinkwriter.RequirementsOf(s.pipeline)
	need.Replicas, need.MinReplicas = s.Runner.pipeline.Sink.Replicas, s.Runner.pipeline.Sink.MinReplicas
	state := s.handle.State()
	w := &sinkwriter.Writer{
		Sink:         s.host.Sinks.Get(need.Stream),
		Requirements: need,
		Control:      s.host.States.Table.Stream,
		Pipeline:     s.def.Key(),
		Owner:        state.Owner,
		Generation:   s.def.Generation,
		Retrier:      &s.retrier,
		Confirm:      s.handle.Confirm,
		Stored:       s.stored,
	}
	var sink jetstream.Info
	err := s.retrier.Do(ctx, "prepare "+need.Stream, func() (err error) {
		sink, err = w.Sink.Prepare(ctx, &need)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.saver.journalLimit = journalLimit(sink.MaxSize, len(s.pipeline.Sources))
	s.encoder, s.sinkAge = output.NewEncoder(s.pipeline, s.def.Generation, sink.MaxSize), sink.MaxAge
	if s.def.Shard != nil {
		s.encoder.AsShard(*s.def.Shard)
	}

	s.sent, err = w.Claim(ctx, s.forced, func(marker *stored.CommitProgress) (stored.CommitProgress, error) {
		return sentSoFar(ctx, w, &state, marker)
	})
	if err != nil {
		return nil, err
	}
	s.sinkWentBack = false
	return w, s.handle.Claimed(ctx, s.sent.Outputs)
}

// sentSoFar works out which outputs the sink has, from the state and the marker,
// which is nil if there is none. Either may have gone back: the marker knows
// best what the sink has, and whichever is further knows the way through the input.
func sentSoFar(ctx context.Context, w *sinkwriter.Writer, state *stored.State, marker *stored.CommitProgress) (stored.CommitProgress, error) {
	sent := state.Progress
	switch {
	case state.NewMarker:
		return sent, nil
	case marker == nil && state.Dirty:
		return sent, fatal.LostOutput("the marker that counts this pipeline's results is gone from stream %s, and results may have been sent since the last checkpoint: "+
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

	// This marker is in the control stream. It can go back without the sink, and the sink without it.
	if newest := state.Checkpoints[0]; newest.Outputs > sent.Outputs {
		sent = stored.CommitProgress{OutputDigest: newest.OutputDigest, ReplayPath: stored.ReplayPath{Position: newest.Position}, Sink: sent.Sink.Further(newest.Sink)}
	}
	if w.Requirements.Guarantee == spec.AtMostOnce {
		return sent, nil
	}
	if lost, err := w.Sink.WentBack(ctx, sent.Sink); !lost {
		return sent, err
	}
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

// stepBack is for a execution whose checkpoint has outputs that the sink lacks. It turns to an older one.
func (s *execution) stepBack(ctx context.Context) error {
	stepped, err := s.handle.StepBack(ctx, s.sent)
	switch {
	case err != nil:
		return err
	case !stepped:
		return resultsLost(s.pipeline.Sink.Stream)
	}
	s.log.Warn("sending lost results again from an older checkpoint", "stream", s.pipeline.Sink.Stream, "outputs_kept", s.sent.Outputs)
	return nil
}

func resultsLost(sink string) error {
	return fatal.LostOutput("stream %s has lost results that it had acknowledged, and no checkpoint is old enough to send them again: "+
		"the broker lost its newest writes, or the stream was restored from a backup", sink)
}
