package catalog

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wasmark/wasmark/host/internal/limit"
	"github.com/wasmark/wasmark/host/internal/lineage"
	"github.com/wasmark/wasmark/host/internal/registry"
	"github.com/wasmark/wasmark/host/internal/spec"
	"github.com/wasmark/wasmark/host/internal/stream"
)

const (
	recordVersion = 1
	keyPrefix     = "lineage."
)

// record is one stored thing. One that holds nothing is deleted, and stays so that every host hears of that.
type record struct {
	Version int               `json:"version"`
	System  *spec.System      `json:"system,omitempty"`
	Import  *lineage.Import   `json:"import,omitempty"`
	Object  *stream.Object    `json:"object,omitempty"` // holds an Import that may not fit in a message
	Run     *lineage.RunState `json:"run,omitempty"`
	Figures *lineage.Figures  `json:"figures,omitempty"`

	fault string // why it cannot be read
}

func (r *record) empty() bool {
	return r.System == nil && r.Import == nil && r.Object == nil && r.Figures == nil && r.fault == ""
}

// The kinds of record, beside the origins of imports.
const (
	systemKind  = "system"
	figuresKind = "figures"
)

// keyOf hashes the name, which may be any text.
func keyOf(kind, name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s%s.%x", keyPrefix, kind, sum[:16])
}

// store is this host's copy of the records.
type store struct {
	table   stream.Table
	objects stream.Objects

	turn chan struct{} // held while catching up
	seq  uint64

	mu       sync.RWMutex
	records  map[string]*record
	produced map[string]time.Time // when a job last completed a dataset, by title
	edition  uint64               // grows when anything but figures and runs changes
}

func (s *store) open(table stream.Table, objects stream.Objects) {
	s.table, s.objects, s.turn = table, objects, make(chan struct{}, 1)
	s.records, s.produced = map[string]*record{}, map[string]time.Time{}
}

// catchUp reads what has been stored since the last call.
func (s *store) catchUp(ctx context.Context) (edition uint64, err error) {
	select {
	case s.turn <- struct{}{}:
		err = s.readNew(ctx)
		<-s.turn
	case <-ctx.Done():
		err = ctx.Err()
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.edition, err
}

// fewRecords are read one by one, which costs the broker less than a consumer.
const fewRecords = 32

func (s *store) readNew(ctx context.Context) error {
	broker, name, filter := s.table.Broker, s.table.Stream, s.table.Subject(keyPrefix+">")
	for range fewRecords {
		m, err := broker.Next(ctx, name, filter, s.seq+1)
		if errors.Is(err, stream.ErrNoMessage) {
			return nil
		}
		if err == nil {
			err = s.absorb(ctx, &m)
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", name, err)
		}
	}
	newest, err := broker.Last(ctx, name, filter)
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	feed, err := broker.Consume(ctx, name, []string{filter}, s.seq+1)
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	defer feed.Close()
	for s.seq < newest.Seq {
		messages, err := feed.Read(ctx)
		for i := 0; err == nil && i < len(messages); i++ {
			err = s.absorb(ctx, &messages[i])
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", name, err)
		}
	}
	return nil
}

func (s *store) absorb(ctx context.Context, m *stream.Message) error {
	r := &record{}
	fault := stream.Decode(m, recordVersion, r)
	if fault == nil && r.Object != nil {
		data, err := s.objects.Get(ctx, *r.Object)
		if err != nil && !errors.Is(err, stream.ErrNoMessage) {
			return err
		}
		if fault = err; err == nil {
			fault = json.Unmarshal(data, &r.Import)
		}
	}
	if fault != nil {
		r = &record{fault: "a stored record is left out: " + fault.Error()}
	}
	key := strings.TrimPrefix(m.Subject, s.table.Subject(""))
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.get(key); old.fault != r.fault || !reflect.DeepEqual(old.System, r.System) || !reflect.DeepEqual(old.Import, r.Import) {
		s.edition++
	}
	if s.records[key], s.seq = r, m.Seq; r.empty() {
		delete(s.records, key)
	}
	if r.Run != nil && r.Import != nil {
		for _, n := range r.Import.Nodes {
			_, output := slices.BinarySearch(r.Import.Nodes[0].Writes, n.Key)
			if title := lineage.Title(n.Cluster, n.Name); output && r.Run.Completed.After(s.produced[title]) {
				s.produced[title] = r.Run.Completed
			}
		}
	}
	return nil
}

// get is called under the lock, and never returns nil.
func (s *store) get(key string) *record {
	if r := s.records[key]; r != nil {
		return r
	}
	return &record{}
}

func (s *store) facts() *lineage.Facts {
	s.mu.RLock()
	defer s.mu.RUnlock()
	f := &lineage.Facts{}
	for _, key := range slices.Sorted(maps.Keys(s.records)) {
		switch r := s.records[key]; {
		case r.System != nil:
			f.Systems = append(f.Systems, r.System)
		case r.Import != nil:
			f.Imports = append(f.Imports, r.Import)
		case r.fault != "":
			f.Notes = append(f.Notes, r.fault)
		}
	}
	return f
}

// update reads, edits and writes a record, and starts again if someone else wrote in between.
func (s *store) update(ctx context.Context, key string, edit func(*record) (changed bool, err error)) error {
	for {
		r := &record{}
		revision, err := s.table.Get(ctx, key, recordVersion, r)
		if err == nil && r.empty() {
			err = s.checkRoom(ctx)
		}
		if err != nil {
			return err
		}
		if changed, err := edit(r); err != nil || !changed {
			return err
		}
		r.Version = recordVersion
		if size := len(stream.Encode(r)); size > limit.LineageRecordBytes {
			return registry.Refusef("stored, this would take %d bytes, and the limit is %s: give it fewer edges or shorter texts", size, spec.FormatBytes(limit.LineageRecordBytes))
		}
		if _, err = s.table.Swap(ctx, key, revision, r); !errors.Is(err, stream.ErrConflict) {
			return err
		}
	}
}

func (s *store) checkRoom(ctx context.Context) error {
	if _, err := s.catchUp(ctx); err != nil {
		return err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.records) >= limit.LineageRecords {
		return registry.Refusef("the lineage graph holds %d records, which is the limit: make room with `wasmark lineage forget`", len(s.records))
	}
	return nil
}

// replaceLarge stores an import as an object, or with nil removes it.
func (s *store) replaceLarge(ctx context.Context, key string, data []byte) error {
	var before uint64
	err := s.update(ctx, key, func(r *record) (bool, error) {
		if data == nil {
			if r.Object == nil {
				return false, lineage.ErrNotFound
			}
			info, err := s.objects.Broker.Info(ctx, s.objects.Stream)
			*r, before = record{}, info.Last+1
			return true, err
		}
		object, err := s.objects.Put(ctx, key+"."+rand.Text()[:12], data)
		r.Object, before = &object, object.First
		return true, err
	})
	if err != nil {
		return err
	}
	// Whoever put an older object read an older revision, and so has to put it again.
	return s.objects.Remove(ctx, key, before)
}
