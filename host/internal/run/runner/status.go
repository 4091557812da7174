package runner

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/run/sinkwriter"
)

// Phase is what a pipeline is doing.
type Phase string

// The phases.
const (
	Starting   Phase = "starting"
	Recovering Phase = "recovering" // reading again what an earlier run had handled
	Running    Phase = "running"
	Waiting    Phase = "waiting" // for something outside; it goes on by itself
	Paused     Phase = "paused"
	Stopped    Phase = "stopped" // until a person acts
	Complete   Phase = "complete"
)

// Status is a pipeline at one moment.
type Status struct {
	Name       string    `json:"name"`
	Shard      *int      `json:"shard,omitempty"`
	Host       string    `json:"host"`
	Generation uint64    `json:"generation"`
	Revision   uint64    `json:"revision"`             // of the definition that is running
	SwapError  string    `json:"swap_error,omitempty"` // why a newer one is not
	Phase      Phase     `json:"state"`
	Since      time.Time `json:"since"`
	Cause      string    `json:"cause,omitempty"`
	Remedy     string    `json:"way_on,omitempty"`

	Counts      engine.Counts `json:"counts"`
	Queued      uint64        `json:"queued,omitempty"` // results that are made but not yet stored in the sink; Counts leaves them out
	OpenWindows int           `json:"open_windows"`
	StateBytes  int64         `json:"state_bytes"`
	Positions   []uint64      `json:"positions"` // of each source

	Redrive Redrive `json:"redrive,omitzero"`

	Time     *engine.Explanation `json:"time,omitempty"`
	Late     []Sample            `json:"late,omitempty"` // the newest of this run, oldest first
	Rejected []Sample            `json:"rejected,omitempty"`
}

// Redrive is what became of the rejected records that this run has handled again.
type Redrive struct {
	Through    int64  `json:"through"` // those rejected up to this time are done
	Records    uint64 `json:"records"`
	Aggregated uint64 `json:"aggregated"`
	Skipped    uint64 `json:"skipped"`
	Late       uint64 `json:"late"`
	Rejected   uint64 `json:"rejected"`
}

// Sample is a late or rejected record, or a rejected window.
type Sample struct {
	Reason   string `json:"reason"`
	Source   string `json:"source,omitempty"`
	Position uint64 `json:"position,omitempty"`
	Subject  string `json:"subject,omitempty"`
	Payload  string `json:"payload,omitempty"` // its start

	Key   string    `json:"key,omitempty"`
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
}

const (
	explainedPartitions = 50
	samples             = 10
	sampleBytes         = 1 << 10
	// An engine that does not answer in this time is waiting for its sink, and the last explanation serves.
	explainPatience = 500 * time.Millisecond
)

// Status returns what is known without asking the engine.
func (r *Runner) Status() Status {
	r.mu.Lock()
	status := r.status
	status.Positions, status.Late, status.Rejected = slices.Clone(status.Positions), slices.Clone(status.Late), slices.Clone(status.Rejected)
	status.Queued = uint64(max(r.queued.Load(), 0))
	r.mu.Unlock()
	if reason := r.waitReason(status.Phase); reason != "" {
		status.Phase, status.Cause = Waiting, reason
	}
	return status
}

// waitReason says what a run in a phase is waiting for, or is empty.
func (r *Runner) waitReason(phase Phase) string {
	if phase != Starting && phase != Recovering && phase != Running {
		return ""
	}
	return r.named(r.retrier.Reason())
}

// Explain returns the Status with a fresh account of event time.
func (r *Runner) Explain(ctx context.Context) Status {
	r.mu.Lock()
	s := r.current
	r.mu.Unlock()
	if s != nil {
		reply := make(chan engine.Explanation, 1)
		select {
		case s.explains <- reply:
			explanation := <-reply
			r.mu.Lock()
			r.status.Time = &explanation
			r.mu.Unlock()
		case <-time.After(explainPatience):
		case <-ctx.Done():
		}
	}
	return r.Status()
}

var commandWithName = regexp.MustCompile("(`wasmark [a-z]+ )NAME\\b")

// named fills the pipeline's name into the commands that a text suggests.
func (r *Runner) named(text string) string {
	return commandWithName.ReplaceAllString(text, "${1}"+r.def.Name)
}

func (r *Runner) setPhase(phase Phase, failure *fatal.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Phase, r.status.Since = phase, time.Now().UTC()
	if failure != nil {
		r.status.Cause, r.status.Remedy = failure.Cause, r.named(failure.Remedy)
	}
}

func (s *execution) started() {
	s.setPhase(Recovering, nil)
	s.log.Info("pipeline started", "generation", s.def.Generation, "open_windows", s.engine.OpenWindows(),
		"to_recover", max(s.sent.Position.Handled(), s.cut.Handled())-s.cut.Handled())
}

func (s *execution) complete() {
	s.publish(true)
	s.setPhase(Complete, nil)
	c := s.engine.Counts()
	s.log.Info("pipeline complete", "records", c.Records, "results", c.Results-s.oversized, "late", c.Late, "rejected", c.Rejected)
}

// publish copies the engine's figures to the status. The last call leaves an explanation behind.
func (s *execution) publish(last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := &s.status
	s.work.watermark = s.engine.Watermark()
	if status.Counts.Records != s.engine.Counts().Records {
		s.work.readAt = time.Now()
	}
	sent := status.Counts.Results // see countSent
	status.Counts, status.OpenWindows, status.StateBytes = s.engine.Counts(), s.engine.OpenWindows(), s.engine.StateBytes()
	status.Counts.Results = sent
	status.Counts.RejectedWindows += s.oversized
	status.Positions = status.Positions[:0]
	for _, cursor := range s.cut.Cursors {
		status.Positions = append(status.Positions, cursor.Seq)
	}
	s.current = s
	if last {
		s.current, status.Time = nil, new(s.engine.Explain(explainedPartitions))
	}
}

// countSent counts results that are in the sink. The engine's own count includes those that are only queued.
func (s *execution) countSent(results int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Counts.Results += uint64(results)
}

// stored hears from the writer of entries that the sink has taken.
func (s *execution) stored(entries []sinkwriter.Entry) {
	results := 0
	for i := range entries {
		if entries[i].Result {
			results++
		}
	}
	s.countSent(results)
	s.queued.Add(-int64(results))
}

func (s *execution) redriven(before engine.Counts) {
	now := s.engine.Counts()
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &s.status.Redrive
	r.Through = s.from.Redriven
	r.Records += now.Records - before.Records
	r.Aggregated += now.Aggregated - before.Aggregated
	r.Skipped += now.Skipped - before.Skipped
	r.Late += now.Late - before.Late
	r.Rejected += now.Rejected - before.Rejected
}

func (s *execution) sample(o *engine.Output) {
	list, sample := &s.status.Rejected, Sample{Reason: o.Reason}
	switch o.Kind {
	case engine.LateRecord:
		list = &s.status.Late
		fallthrough
	case engine.RejectedRecord:
		payload := o.Record.Payload
		sample.Source, sample.Position = string(s.sourceNames[o.Record.Input]), o.Record.Position
		sample.Subject, sample.Payload = string(o.Record.Subject), string(payload[:min(len(payload), sampleBytes)])
	case engine.RejectedWindow:
		sample.Key, sample.Start, sample.End = o.Window.Key, time.Unix(0, o.Window.Start).UTC(), time.Unix(0, o.Window.End).UTC()
	default:
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(*list) == 0 && o.Kind != engine.LateRecord {
		s.log.WarnContext(s.stepCtx, "first rejection of this run", "reason", sample.Reason, "position", sample.Position, "key", sample.Key)
	}
	*list = append(slices.Delete(*list, 0, max(len(*list)-samples+1, 0)), sample)
}
