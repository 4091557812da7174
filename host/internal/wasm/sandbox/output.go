package sandbox

import (
	"bytes"
	"fmt"
	"log/slog"
	"path"
	"regexp"
	"strings"
	"sync/atomic"
	"unicode"

	"golang.org/x/time/rate"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// guestLog passes one Plugin's lines to the host's log, at a bounded rate.
type guestLog struct {
	log     *slog.Logger
	limiter *rate.Limiter
	dropped atomic.Int64
	warned  atomic.Bool
}

func newGuestLog(log *slog.Logger) *guestLog {
	return &guestLog{log: log, limiter: rate.NewLimiter(limit.LogLinesPerSecond, limit.LogLines)}
}

func (g *guestLog) print(stream string, line []byte) {
	if g.log != nil {
		g.add("stream", stream, "text", printable(line))
	}
}

// printPanic logs the report of a panic, with its stack trace, as one entry.
func (g *guestLog) printPanic(lines []string) {
	if g.log != nil {
		g.add("stream", "stderr", "panic", true, "text", strings.Join(lines, "\n"))
	}
}

func (g *guestLog) add(attrs ...any) {
	if !g.limiter.Allow() {
		g.dropped.Add(1)
		if g.warned.CompareAndSwap(false, true) {
			g.log.Warn("plugin prints too much; lines are dropped", "lines_per_second", limit.LogLinesPerSecond)
		}
		return
	}
	if dropped := g.dropped.Swap(0); dropped > 0 {
		attrs = append(attrs, "dropped_before", dropped)
	}
	g.log.Info("plugin output", attrs...)
}

const (
	stdout = 1
	stderr = 2
)

// output cuts what a guest prints during one call into lines, and picks out the
// one that would explain a crash: the first that reports a panic, or else the
// last on standard error.
type output struct {
	log          *guestLog
	partial      [stderr + 1][]byte
	message      []byte
	isPanic      bool // message reports a panic
	panicFollows bool // the next line does

	report      []string // the lines on standard error since a panic began
	reportBytes int

	hidesCrash bool // the report of a crash stays out of the log
}

func (o *output) begin(log *guestLog) {
	o.log, o.message, o.isPanic, o.panicFollows = log, o.message[:0], false, false
	o.report, o.reportBytes = nil, 0
}

func (o *output) write(fd uint32, text []byte) {
	for len(text) > 0 {
		line, rest, complete := bytes.Cut(text, []byte{'\n'})
		space := limit.ReasonBytes + 1 - len(o.partial[fd]) // one more, so that printable marks the cut
		o.partial[fd] = append(o.partial[fd], line[:min(space, len(line))]...)
		if complete {
			o.flush(fd)
		}
		text = rest
	}
}

func (o *output) flush(fd uint32) {
	line, indented := bytes.TrimSpace(o.partial[fd]), bytes.HasPrefix(o.partial[fd], []byte{'\t'})
	o.partial[fd] = o.partial[fd][:0]
	if len(line) == 0 {
		return
	}
	if fd == stdout {
		o.log.print("stdout", line)
		return
	}
	if !o.isPanic {
		o.message = append(o.message[:0], line...)
		o.isPanic = o.panicFollows || bytes.HasPrefix(line, []byte("panic: ")) || bytes.HasPrefix(line, []byte("fatal error: "))
		o.panicFollows = bytes.Contains(line, []byte("panicked at ")) && bytes.HasSuffix(line, []byte(":")) // Rust
	}
	switch {
	case o.isPanic || o.panicFollows:
		o.addToReport(printable(line), indented)
	case !o.hidesCrash || !bytes.HasPrefix(line, []byte("runtime: out of memory")):
		o.log.print("stderr", line)
	}
}

func (o *output) addToReport(line string, indented bool) {
	if indented {
		line = "    " + line
	}
	o.reportBytes += len(line) + 1
	if o.reportBytes <= limit.StackBytes {
		o.report = append(o.report, line)
	} else if o.report[len(o.report)-1] != "…" {
		o.report = append(o.report, "…")
	}
}

var (
	address = regexp.MustCompile(`0x[0-9a-f]{5,}`)
	// goFrame matches the second line of a frame in Go's stack trace.
	goFrame = regexp.MustCompile(`^    (.+\.go:\d+)( \+0x|$)`)
)

// end returns the line that would explain a crash.
func (o *output) end() []byte {
	o.flush(stdout)
	o.flush(stderr)
	if len(o.report) > 0 && !o.hidesCrash {
		o.log.printPanic(o.report)
	}
	if place := placeOfPanic(o.report); place != "" && bytes.HasPrefix(o.message, []byte("panic: ")) {
		return fmt.Appendf(o.message[:min(len(o.message), limit.ReasonBytes/2)], " (%s)", place)
	}
	return o.message
}

// placeOfPanic returns the file and line of the innermost frame in a Go stack trace that is not the standard library's, or "".
func placeOfPanic(report []string) string {
	for i := 1; i < len(report); i++ {
		frame := goFrame.FindStringSubmatch(report[i])
		if frame != nil && !inStandardLibrary(report[i-1]) {
			return path.Base(frame[1])
		}
	}
	return ""
}

// inStandardLibrary judges a line such as strings.Repeat(0x1). Other import paths have a dot before their first slash.
func inStandardLibrary(call string) bool {
	name, _, _ := strings.Cut(call, "(")
	first, _, nested := strings.Cut(name, "/")
	if nested {
		return !strings.Contains(first, ".")
	}
	return !strings.HasPrefix(name, "main.")
}

func withoutAddresses(message []byte) string {
	return string(address.ReplaceAllLiteral(message, []byte("0x…")))
}

// printable turns a guest's text into one line of valid UTF-8, of at most limit.ReasonBytes.
func printable(words []byte) string {
	const ellipsis = "…"
	text := strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, string(words[:min(len(words), limit.ReasonBytes+1)]))
	if len(text) > limit.ReasonBytes || len(words) > limit.ReasonBytes {
		text = strings.ToValidUTF8(text[:min(len(text), limit.ReasonBytes-len(ellipsis))], "") + ellipsis
	}
	return text
}
