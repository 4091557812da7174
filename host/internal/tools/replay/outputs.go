package replay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/tools/records"
)

// Destination receives a pipeline's outputs.
type Destination interface {
	Write(*engine.Output) error
	// Flush is called after each batch, and at the end whether or not the replay succeeded.
	Flush() error
}

// Summary says what a replay did.
type Summary struct {
	engine.Counts
	Rejections []Rejection   // the first few that have different reasons
	MostLate   time.Duration // the furthest that a late record was behind the watermark
}

// Rejection is a record or a window that was rejected.
type Rejection struct {
	What   string // such as "record 7"
	Reason string
}

const shownRejections = 5

// outputs routes the engine's outputs, and keeps the summary.
type outputs struct {
	*Replay
	summary Summary
}

func (o *outputs) emit(out *engine.Output) error {
	var to Destination
	switch out.Kind {
	case engine.Result:
		to = o.Results
	case engine.LateRecord:
		to = o.Late
		if out.HasTime && out.HasWatermark && out.Watermark > out.Time {
			behind := min(uint64(out.Watermark-out.Time), math.MaxInt64)
			o.summary.MostLate = max(o.summary.MostLate, time.Duration(behind))
		}
	case engine.RejectedRecord, engine.RejectedWindow:
		to = o.Rejected
		o.summary.noteRejection(out)
	case engine.Warning:
		o.Warn(out.Reason)
	}
	if to == nil {
		return nil
	}
	return to.Write(out)
}

func (o *outputs) flush() (err error) {
	for _, to := range []Destination{o.Late, o.Rejected, o.Results} {
		if to != nil {
			err = cmp.Or(err, to.Flush())
		}
	}
	return err
}

func (s *Summary) noteRejection(out *engine.Output) {
	if len(s.Rejections) == shownRejections || slices.ContainsFunc(s.Rejections, func(r Rejection) bool { return r.Reason == out.Reason }) {
		return
	}
	what := fmt.Sprintf("record %d", out.Record.Position)
	if out.Kind == engine.RejectedWindow {
		what = fmt.Sprintf("the window from %s for key %.60q", humanize.UnixNano(out.Window.Start), out.Window.Key)
	}
	s.Rejections = append(s.Rejections, Rejection{what, out.Reason})
}

// Lines is a Destination that writes one JSON object a line.
type Lines struct {
	w   *backgroundWriter
	enc *json.Encoder
}

// NewLines returns a Destination that writes to w.
func NewLines(w io.Writer) *Lines {
	l := &Lines{w: &backgroundWriter{w: w}}
	l.enc = json.NewEncoder(l.w)
	l.enc.SetEscapeHTML(false)
	return l
}

type recordLine struct {
	Position  uint64 `json:"position"`
	Reason    string `json:"reason"`
	Time      string `json:"time,omitempty"`
	Watermark string `json:"watermark,omitempty"`
	Events    []int  `json:"events,omitempty"`
	records.Payload
}

type windowLine struct {
	Key    string `json:"key"`
	Start  string `json:"start"`
	End    string `json:"end"`
	Reason string `json:"reason"`
}

func (l *Lines) Write(out *engine.Output) error {
	switch out.Kind {
	case engine.Result:
		_, _ = l.w.Write(out.Body) // the next call returns the same error
		_, err := l.w.Write([]byte{'\n'})
		return err
	case engine.RejectedWindow:
		return l.enc.Encode(windowLine{out.Window.Key, humanize.UnixNano(out.Window.Start), humanize.UnixNano(out.Window.End), out.Reason})
	}
	line := recordLine{Position: out.Record.Position, Reason: out.Reason, Events: out.Events}
	line.Payload = records.NewPayload(out.Record.Payload)
	if out.HasTime {
		line.Time = humanize.UnixNano(out.Time)
	}
	if out.HasWatermark {
		line.Watermark = humanize.UnixNano(out.Watermark)
	}
	return l.enc.Encode(line)
}

func (l *Lines) Flush() error { return l.w.Flush() }
