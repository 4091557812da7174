package sourcereader

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/run/sharedconsumer"
)

// SharedStreams lets the pipelines of one host share consumers, and what they learn about each stream.
// The zero value is ready for use.
type SharedStreams struct {
	// ShareFrom is how many readers a stream needs before they share a consumer. Zero means four.
	ShareFrom int

	mu      sync.Mutex
	streams map[string]*sharedStream
}

const defaultShareFrom = 4

// sharedStream is one stream, as all of the host's readers of it know it.
type sharedStream struct {
	name          string
	broker        jetstream.Broker
	probeInterval time.Duration
	group         *sharedconsumer.Group
	retention     atomic.Pointer[Retention]

	requests atomic.Uint64       // counts the requests for the stream's info
	infoLock *semaphore.Weighted // held during such a request, and guards reply
	reply    struct {
		request uint64
		info    jetstream.Info
		err     error
	}
}

// join makes a reader a member of its stream's group, until it calls leave.
func (ss *SharedStreams) join(name string, o *Options) (s *sharedStream, leave func()) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s = ss.streams[name]
	if s == nil {
		s = &sharedStream{name: name, broker: o.Broker, probeInterval: o.ProbeInterval, infoLock: semaphore.NewWeighted(1)}
		s.group = sharedconsumer.NewGroup(s, cmp.Or(ss.ShareFrom, defaultShareFrom))
		s.retention.Store(&Retention{})
		if ss.streams == nil {
			ss.streams = map[string]*sharedStream{}
		}
		ss.streams[name] = s
	}
	s.group.Join()
	return s, func() {
		ss.mu.Lock()
		defer ss.mu.Unlock()
		if empty := s.group.Leave(); empty {
			delete(ss.streams, name)
		}
	}
}

// Info describes the stream as it was at some moment during the call. Calls that overlap share one request.
func (s *sharedStream) Info(ctx context.Context) (jetstream.Info, error) {
	before := s.requests.Load()
	if err := s.infoLock.Acquire(ctx, 1); err != nil {
		return jetstream.Info{}, context.Cause(ctx)
	}
	defer s.infoLock.Release(1)
	if s.reply.request > before {
		return s.reply.info, s.reply.err
	}
	request := s.requests.Add(1)
	info, err := sourceInfo(ctx, s.broker, s.name)
	if err == nil {
		s.retention.Store(new(retentionOf(&info)))
	}
	if ctx.Err() == nil {
		s.reply.request, s.reply.info, s.reply.err = request, info, err
	}
	return info, err
}

// Consume implements [sharedconsumer.Stream].
func (s *sharedStream) Consume(ctx context.Context, from uint64) (jetstream.Consumer, error) {
	return s.broker.Consume(ctx, s.name, nil, from)
}

// ProgressLimits implements [sharedconsumer.Stream]. By count, a reader hears of progress twice between two checkpoints.
func (s *sharedStream) ProgressLimits() (interval time.Duration, sequences uint64) {
	r := s.retention.Load()
	if r.Messages > 0 {
		sequences = r.Messages/CheckpointsPerRetention/2 + 1
	}
	return r.probeInterval(s.probeInterval), sequences
}
