// Package pluginlog keeps in memory the newest of what plugins have printed on one host, for `wasmark logs` and the console.
package pluginlog

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// Entry is a line, a warning, or a panic with its stack trace.
type Entry struct {
	Time time.Time `json:"time"` // no two entries of a host have the same
	Kind string    `json:"kind"` // stdout, stderr, warning or panic
	Text string    `json:"text"`
	// Dropped counts the lines before this one that passed the limit on their rate.
	Dropped int64 `json:"dropped,omitempty"`
}

func (e *Entry) bytes() int { return len(e.Text) + 64 }

// Logs holds the entries of all pipelines. A nil Logs keeps nothing. It is safe for concurrent use.
type Logs struct {
	mu        sync.Mutex
	pipelines map[string]*pipelineLog
	bytes     int
	latest    time.Time
}

type pipelineLog struct {
	entries []Entry // oldest first
	bytes   int
}

// Tee returns a logger for a pipeline's plugin, which writes to log and keeps the entries too.
func (l *Logs) Tee(pipeline string, log *slog.Logger) *slog.Logger {
	if l == nil {
		return log
	}
	return slog.New(slog.NewMultiHandler(log.Handler(), handler{l, pipeline}))
}

// After returns the entries of a pipeline that are newer than a time, oldest first.
func (l *Logs) After(pipeline string, t time.Time) []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.pipelines[pipeline]
	if p == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.entries), func(e Entry) bool { return !e.Time.After(t) })
}

func (l *Logs) add(pipeline string, e Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !e.Time.After(l.latest) {
		e.Time = l.latest.Add(1)
	}
	if l.pipelines == nil {
		l.pipelines = map[string]*pipelineLog{}
	}
	p := l.pipelines[pipeline]
	if p == nil {
		p = &pipelineLog{}
		l.pipelines[pipeline] = p
	}
	l.latest, l.bytes = e.Time, l.bytes+e.bytes()
	p.entries, p.bytes = append(p.entries, e), p.bytes+e.bytes()
	for len(p.entries) > limit.PluginLogEntries || p.bytes > limit.PluginLogBytes {
		l.dropOldest(pipeline)
	}
	// Each log gives up a part of its entries, so a quiet plugin keeps its few for longest.
	for share := limit.PluginLogBytes; l.bytes > limit.PluginLogsBytes; share /= 2 {
		for name, p := range l.pipelines {
			for p.bytes > share {
				l.dropOldest(name)
			}
		}
	}
}

func (l *Logs) dropOldest(pipeline string) {
	p := l.pipelines[pipeline]
	size := p.entries[0].bytes()
	p.entries[0] = Entry{}
	p.entries, p.bytes, l.bytes = p.entries[1:], p.bytes-size, l.bytes-size
	if len(p.entries) == 0 {
		delete(l.pipelines, pipeline)
	}
}

// handler makes entries of the lines that the sandbox and the runner log for a plugin.
type handler struct {
	logs     *Logs
	pipeline string
}

func (handler) Enabled(context.Context, slog.Level) bool { return true }
func (h handler) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h handler) WithGroup(string) slog.Handler          { return h }

func (h handler) Handle(_ context.Context, r slog.Record) error {
	e := Entry{Time: r.Time.UTC(), Kind: "warning", Text: r.Message}
	r.Attrs(func(a slog.Attr) bool {
		switch a.Key {
		case "stream":
			e.Kind = a.Value.String()
		case "panic":
			e.Kind = "panic"
		case "text", "message":
			e.Text = a.Value.String()
		case "dropped_before":
			e.Dropped = a.Value.Int64()
		default:
			e.Text += fmt.Sprintf(" (%s)", a)
		}
		return true
	})
	h.logs.add(h.pipeline, e)
	return nil
}
