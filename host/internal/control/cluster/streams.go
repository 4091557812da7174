package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/run/tables"
)

// OwnStreams returns the streams in which hosts keep everything: the control
// stream, for small records, and the object stream, for checkpoints and plugins.
func OwnStreams(prefix string, replicas int) []jetstream.Config {
	config := func(name, description string) jetstream.Config {
		return jetstream.Config{
			Name: name, Description: description, Subjects: []string{jetstream.Private(name, ">")},
			Replicas: replicas, PerSubject: 1, Ours: true,
		}
	}
	return []jetstream.Config{
		config(prefix+"_CONTROL", "Wasmark's pipelines, their owners and the hosts' leases"),
		config(prefix+"_OBJECTS", "Wasmark's checkpoints and plugins"),
	}
}

// Owns reports whether a stream is one of the hosts' own.
func (h *Host) Owns(stream string) bool {
	return stream == h.Definitions.Table.Stream || stream == h.Plugins.Objects.Stream ||
		strings.HasPrefix(stream, tables.HistoryStream(h.Prefix, ""))
}

// CheckOwn returns an error if a stream that an operator created for the hosts lacks a setting that they need.
func CheckOwn(info *jetstream.Info, want *jetstream.Config) error {
	var faults []string
	for _, rule := range []struct {
		broken bool
		need   string
	}{
		{len(subject.Uncovered(info.Subjects, want.Subjects)) > 0, "the subject " + want.Subjects[0]},
		{info.Retention != "limits", "limits retention"},
		{info.PerSubject != 1, "a limit of one message per subject"},
		{info.MaxAge > 0, "no age limit"},
		{(info.MaxMsgs > 0 || info.MaxBytes > 0) && !info.DiscardsNew, "the discard policy `new`, as it has a size limit"},
	} {
		if rule.broken {
			faults = append(faults, rule.need)
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("stream %s needs %s", want.Name, strings.Join(faults, ", and "))
}

// startTimeout is how long Start waits for JetStream. NATS servers that start together with the host have to elect a leader
// first.
const startTimeout = 30 * time.Second

func ensureStream(ctx context.Context, b jetstream.Broker, retrier *retry.Retrier, want jetstream.Config) (info jetstream.Info, err error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var last error
	err = retrier.Do(ctx, "open "+want.Name, func() error {
		var err error
		info, err = b.Info(ctx, want.Name)
		if errors.Is(err, jetstream.ErrNoStream) {
			err = b.Create(ctx, want)
			if err == nil {
				info, err = b.Info(ctx, want.Name)
			}
		}
		if ctx.Err() == nil {
			last = err
		}
		if errors.Is(err, jetstream.ErrDenied) {
			cancel()
		}
		return err
	})
	if failure, ok := errors.AsType[*fatal.Error](err); ok {
		return info, fmt.Errorf("%w: %s", failure, failure.Remedy)
	}
	if err != nil && last != nil {
		return info, fmt.Errorf("open the host's stream %s: %w", want.Name, last)
	}
	if err != nil {
		return info, err
	}
	return info, CheckOwn(&info, &want)
}
