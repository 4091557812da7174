package sandbox

import (
	"bytes"
	"log/slog"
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
	if g.log == nil {
		return
	}
	if !g.limiter.Allow() {
		g.dropped.Add(1)
		if g.warned.CompareAndSwap(false, true) {
			g.log.Warn("plugin prints too much; lines are dropped", "lines_per_second", limit.LogLinesPerSecond)
		}
		return
	}
	attrs := []any{"stream", stream, "text", printable(line)}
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

	hidesCrash bool // the report of a crash stays out of the log
}

func (o *output) begin(log *guestLog) {
	o.log, o.message, o.isPanic, o.panicFollows = log, o.message[:0], false, false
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
	line := bytes.TrimSpace(o.partial[fd])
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
	reportsCrash := o.isPanic || o.panicFollows || bytes.HasPrefix(line, []byte("runtime: out of memory"))
	if !o.hidesCrash || !reportsCrash {
		o.log.print("stderr", line)
	}
}

var address = regexp.MustCompile(`0x[0-9a-f]{5,}`)

// end returns the line that would explain a crash.
func (o *output) end() []byte {
	o.flush(stdout)
	o.flush(stderr)
	return o.message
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
