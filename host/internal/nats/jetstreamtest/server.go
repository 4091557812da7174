// Package jetstreamtest simulates JetStream in memory, for tests that inject faults or run on synctest's clock.
//
// A [Server] holds the streams, and a test inspects and damages them through it. The code under test gets a [Client].
// The contract tests of this package hold the simulation and a real server to the same behaviour.
package jetstreamtest

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// Server is a simulated JetStream server. Under synctest, create it inside the bubble.
type Server struct {
	mu      sync.Mutex
	streams map[string]*Stream
	changed chan struct{} // closed and replaced to wake the consumers

	storageLimit int64
	limitHidden  bool
	lost         []jetstream.Message
}

// Stream is one simulated stream. Tests change it within [Server.Alter].
type Stream struct {
	Config   jetstream.Config
	Created  int64
	Messages []jetstream.Message // those that the stream holds now
	History  []jetstream.Message // one for each sequence so far, removed ones included

	refusal  error
	describe func(*jetstream.Info)
	seqByID  map[string]uint64
	restores int // a restore ends the stream's consumers
}

// NewServer returns a server that has the given streams.
func NewServer(streams ...jetstream.Config) *Server {
	s := &Server{streams: map[string]*Stream{}, changed: make(chan struct{})}
	for _, c := range streams {
		s.Create(c)
	}
	return s
}

// Create adds a stream, unless there is one of that name.
func (s *Server) Create(c jetstream.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.streams[c.Name] == nil {
		s.streams[c.Name] = &Stream{Config: c, Created: time.Now().UnixNano()}
	}
}

// Delete removes a stream, and ends its consumers.
func (s *Server) Delete(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, name)
	s.wakeConsumers()
}

// Names returns the names of the streams, sorted.
func (s *Server) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.streams))
}

// Alter calls change under the server's lock. It does nothing if the stream does not exist.
func (s *Server) Alter(name string, change func(*Stream)) {
	_ = s.withStream(name, func(st *Stream) error {
		change(st)
		return nil
	})
}

// Refuse makes every write to a stream fail with err, until it is called with nil.
func (s *Server) Refuse(name string, err error) {
	s.Alter(name, func(st *Stream) { st.refusal = err })
}

// Describe has edit change every answer of Info about a stream, until it is called with nil.
func (s *Server) Describe(name string, edit func(*jetstream.Info)) {
	s.Alter(name, func(st *Stream) { st.describe = edit })
}

// Messages returns what a stream holds now.
func (s *Server) Messages(name string) (msgs []jetstream.Message) {
	s.Alter(name, func(st *Stream) { msgs = slices.Clone(st.Messages) })
	return msgs
}

// History returns every message that a stream has stored, removed ones included.
func (s *Server) History(name string) (msgs []jetstream.Message) {
	s.Alter(name, func(st *Stream) { msgs = slices.Clone(st.History) })
	return msgs
}

// Remove removes the messages that match, as retention or an operator would.
func (s *Server) Remove(name string, match func(jetstream.Message) bool) {
	s.Alter(name, func(st *Stream) { st.Messages = slices.DeleteFunc(st.Messages, match) })
}

// BackUp returns a function that takes a stream back to what it holds now, as a power cut or a restore would.
func (s *Server) BackUp(name string) (restore func()) {
	var saved Stream
	s.Alter(name, func(st *Stream) {
		saved = Stream{Messages: slices.Clone(st.Messages), History: slices.Clone(st.History), seqByID: maps.Clone(st.seqByID)}
	})
	return func() {
		s.Alter(name, func(st *Stream) {
			s.lost = append(s.lost, st.History[len(saved.History):]...)
			st.Messages, st.History, st.seqByID = saved.Messages, saved.History, maps.Clone(saved.seqByID)
			st.restores++
			s.wakeConsumers()
		})
	}
}

// Lost returns the messages that restores have taken from any stream.
func (s *Server) Lost() []jetstream.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.lost)
}

// LimitStorage limits the bytes of all streams together. Clients can see an account's limit, but a server's is hidden.
// The write that would pass the limit is refused, whereas a real server takes that one and refuses the next.
func (s *Server) LimitStorage(bytes int64, hidden bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.storageLimit, s.limitHidden = bytes, hidden
}

// Append stores all of msgs or none, and returns the highest sequence. A message that has a time keeps it.
func (s *Server) Append(name string, msgs ...jetstream.Message) (seq uint64, err error) {
	err = s.withStream(name, func(st *Stream) error {
		if st.refusal != nil {
			return st.refusal
		}
		if s.storageLimit > 0 && s.usedBytes()+sizeOf(msgs) > s.storageLimit {
			return errors.Join(jetstream.ErrRefused, jetstream.ErrStorageFull)
		}
		for _, m := range msgs {
			if last, _ := lastOn(st.Messages, m.Subject); m.Swap && last.Seq != m.After {
				return jetstream.ErrConflict
			}
		}
		for _, m := range msgs {
			seq = max(seq, st.store(m))
		}
		s.wakeConsumers()
		return nil
	})
	return seq, err
}

// store returns the sequence of m, or that of the earlier message with its ID.
func (st *Stream) store(m jetstream.Message) uint64 {
	if seq, repeated := st.seqByID[m.ID]; repeated {
		return seq
	}
	m.Seq = uint64(len(st.History)) + 1
	if m.Time == 0 {
		m.Time = time.Now().UnixNano()
	}
	if m.ID != "" {
		if st.seqByID == nil {
			st.seqByID = map[string]uint64{}
		}
		st.seqByID[m.ID] = m.Seq
	}
	if m.Rollup || st.Config.PerSubject == 1 {
		st.Messages = slices.DeleteFunc(st.Messages, func(old jetstream.Message) bool { return old.Subject == m.Subject })
	}
	st.Messages, st.History = append(st.Messages, m), append(st.History, m)
	return m.Seq
}

func (s *Server) withStream(name string, do func(*Stream) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.streams[name] == nil {
		return jetstream.ErrNoStream
	}
	return do(s.streams[name])
}

// streamOf returns the name of the stream that takes a subject, or "".
func (s *Server) streamOf(subj string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.streams)) {
		if matchesAny(s.streams[name].Config.Subjects, subj) {
			return name
		}
	}
	return ""
}

func (s *Server) wakeConsumers() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) usedBytes() (bytes int64) {
	for _, st := range s.streams {
		bytes += sizeOf(st.Messages)
	}
	return bytes
}

func sizeOf(msgs []jetstream.Message) (bytes int64) {
	for _, m := range msgs {
		bytes += int64(m.Size())
	}
	return bytes
}

func matchesAny(filters []string, subj string) bool {
	return slices.ContainsFunc(filters, func(filter string) bool { return subject.Covers(filter, subj) })
}

func lastOn(msgs []jetstream.Message, filter string) (jetstream.Message, error) {
	wildcard := strings.ContainsAny(filter, "*>")
	for _, m := range slices.Backward(msgs) {
		if m.Subject == filter || wildcard && subject.Covers(filter, m.Subject) {
			return m, nil
		}
	}
	return jetstream.Message{}, jetstream.ErrNoMessage
}
