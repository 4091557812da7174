package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
)

// serverLog passes the embedded server's log to slog. The server reports a
// failure to start only through Fatalf, so the first of those is kept. The log
// is also where it says that a stream takes no more writes.
type serverLog struct {
	log         *slog.Logger
	fatal       atomic.Pointer[string]
	writeFailed func(cause error)
}

func (l *serverLog) Tracef(format string, v ...any)  { l.write(slog.LevelDebug, format, v) }
func (l *serverLog) Debugf(format string, v ...any)  { l.write(slog.LevelDebug, format, v) }
func (l *serverLog) Noticef(format string, v ...any) { l.write(slog.LevelDebug, format, v) }

func (l *serverLog) Errorf(format string, v ...any) {
	l.write(slog.LevelError, format, v)
	if !strings.Contains(strings.ToLower(format), "critical write error") {
		return
	}
	cause := errors.New("a write failed")
	for _, value := range v {
		if err, ok := value.(error); ok {
			cause = err
		}
	}
	l.writeFailed(cause)
}

func (l *serverLog) Warnf(format string, v ...any) {
	level := slog.LevelWarn
	if strings.HasPrefix(format, "Plaintext passwords detected") {
		level = slog.LevelDebug // advice on a server config file, and there is none
	}
	l.write(level, format, v)
}

func (l *serverLog) Fatalf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	l.fatal.CompareAndSwap(nil, &text)
	l.log.Error(text)
}

func (l *serverLog) write(level slog.Level, format string, v []any) {
	if ctx := context.Background(); l.log.Enabled(ctx, level) {
		l.log.Log(ctx, level, fmt.Sprintf(format, v...))
	}
}
