package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
)

const progressEvery = 200 * time.Millisecond

// replayStatus is a replay's standard error. On a terminal its last line shows
// progress, and is wiped before anything else is written.
type replayStatus struct {
	*progressLine
	inputs *replayInputs
	drawn  time.Time
}

func newReplayStatus(out io.Writer, inputs *replayInputs) *replayStatus {
	return &replayStatus{progressLine: newProgressLine(out), inputs: inputs, drawn: time.Now()}
}

func (s *replayStatus) progress(c engine.Counts) {
	if !s.terminal || time.Since(s.drawn) < progressEvery {
		return
	}
	line := fmt.Sprintf("%s, %d late, %d rejected, %s",
		humanize.Count(c.Records, "record"), c.Late, c.Rejected, humanize.Count(c.Results, "result"))
	if percent, known := s.inputs.percentRead(); known {
		line = fmt.Sprintf("%d%%  %s", percent, line)
	}
	s.show(line)
	s.drawn = time.Now()
}

func (s *replayStatus) Write(p []byte) (int, error) { return clearingWriter{s, s.out}.Write(p) }

// shareTerminal wraps w, if it is a terminal, so that each write first clears the progress line.
func (s *replayStatus) shareTerminal(w io.Writer) io.Writer {
	if !isTerminal(w) {
		return w
	}
	return clearingWriter{s, w}
}

type clearingWriter struct {
	status *replayStatus
	out    io.Writer
}

func (w clearingWriter) Write(p []byte) (int, error) {
	w.status.clear()
	return w.out.Write(p)
}

func (s *replayStatus) warn(message string) { warnOn(s)(message) }

func (s *replayStatus) summarize(name string, sum *replay.Summary, flags *replayFlags) {
	s.clear()
	if sum.Records == 0 {
		return
	}
	fmt.Fprintf(s, "%s: %s (%d aggregated, %d skipped, %d late, %d rejected), %s, %s\n", name, humanize.Count(sum.Records, "record"),
		sum.Aggregated, sum.Skipped, sum.Late, sum.Rejected, humanize.Count(sum.Events, "event"), humanize.Count(sum.Results, "result"))
	var advice []string
	if sum.Skipped > 0 && sum.Events == 0 {
		advice = append(advice, "the plugin kept no record; check plugin.config, and with builtin:stats any where or each")
	}
	if sum.Events > 0 && sum.Results == 0 && sum.RejectedWindows == 0 && sum.Aggregated > 0 {
		advice = append(advice, "the plugin gave no result for any window; with builtin:stats, check any having")
	}
	if sum.Late > 0 {
		advice = append(advice, fmt.Sprintf("late records were up to %s behind the watermark; "+
			"to count them, raise watermark.lag or late.allowed%s",
			humanize.Duration(sum.MostLate), hint(flags.late, "; to see them, give --late FILE")))
	}
	if sum.PartlyLateEvents > 0 {
		advice = append(advice, humanize.Count(sum.PartlyLateEvents, "event")+" came too late for some of their overlapping windows")
	}
	if sum.Duplicates > 0 {
		advice = append(advice, "dedupe dropped "+humanize.Count(sum.Duplicates, "duplicate"))
	}
	if sum.RejectedWindows > 0 {
		advice = append(advice, humanize.Count(sum.RejectedWindows, "window")+" gave no result, because the plugin failed")
	}
	for _, r := range sum.Rejections {
		advice = append(advice, "rejected "+r.What+": "+r.Reason)
	}
	if more := sum.Rejected + sum.RejectedWindows - uint64(len(sum.Rejections)); more > 0 {
		advice = append(advice, fmt.Sprintf("and %d more%s", more, hint(flags.rejected, "; to see them all, give --rejected FILE")))
	}
	for _, line := range advice {
		fmt.Fprintln(s, " ", printable(line))
	}
}

func (s *replayStatus) published(stream string, sink *replay.Backfill) {
	fmt.Fprintf(s, "published %s to stream %s, which drops any that it was sent within its duplicate window\n",
		humanize.Count(sink.Published, "message"), stream)
	if sink.Oversized > 0 {
		s.warn(humanize.Count(sink.Oversized, "result") + " did not fit the stream's largest message, and went as rejected windows instead")
	}
}

// hint returns the text unless the flag that it recommends was given.
func hint(flag, text string) string {
	if flag != "" {
		return ""
	}
	return text
}
