package service

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// The kinds of record, beside the origins of imports.
const (
	systemKind  = "system"
	figuresKind = "figures"
)

// keyOf returns a record's key. It hashes the name, which may be any text.
func keyOf(kind, name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s%s.%x", stored.LineagePrefix, kind, sum[:16])
}

// recordStore is this host's copy of the records.
type recordStore struct {
	table   store.Table
	objects store.Objects
	ctx     context.Context

	catchingUp *semaphore.Weighted // lets one goroutine at a time read the stream and use position
	position   position

	mu       sync.RWMutex
	records  map[string]*record
	produced map[string]map[string]time.Time // when a dataset was last completed: by its title, and then by the key of the job
	edition  uint64                          // grows when anything but figures and runs changes
}

func (s *recordStore) open(ctx context.Context, table store.Table, objects store.Objects) {
	s.ctx, s.table, s.objects, s.catchingUp = ctx, table, objects, semaphore.NewWeighted(1)
	s.records, s.produced = map[string]*record{}, map[string]map[string]time.Time{}
}

// put sets or, if r is empty, removes a record.
func (s *recordStore) put(key string, r *record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.get(key)
	if old.fault != r.fault || !reflect.DeepEqual(old.System, r.System) || !reflect.DeepEqual(old.Import, r.Import) {
		s.edition++
	}
	for _, title := range old.outputs() {
		delete(s.produced[title], key)
		if len(s.produced[title]) == 0 {
			delete(s.produced, title)
		}
	}
	for _, title := range r.outputs() {
		if s.produced[title] == nil {
			s.produced[title] = map[string]time.Time{}
		}
		s.produced[title][key] = r.Run.Completed
	}
	if r.empty() {
		delete(s.records, key)
	} else {
		s.records[key] = r
	}
}

// outputs returns the titles of the datasets that a job writes.
func (r *record) outputs() (titles []string) {
	if r.Run == nil || r.Import == nil {
		return nil
	}
	for _, n := range r.Import.Nodes {
		if _, written := slices.BinarySearch(r.Import.Nodes[0].Writes, n.Key); written {
			titles = append(titles, graph.Title(n.Cluster, n.Name))
		}
	}
	return titles
}

// lastProduced returns when any job last completed a dataset. It is called under the lock.
func (s *recordStore) lastProduced(title string) (last time.Time) {
	for _, completed := range s.produced[title] {
		if completed.After(last) {
			last = completed
		}
	}
	return last
}

// get returns the record with a key, or an empty one. It is called under the lock.
func (s *recordStore) get(key string) *record {
	if r := s.records[key]; r != nil {
		return r
	}
	return &record{}
}

func (s *recordStore) facts() *graph.Facts {
	s.mu.RLock()
	defer s.mu.RUnlock()
	f := &graph.Facts{}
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
func (s *recordStore) update(ctx context.Context, key string, edit func(*record) (changed bool, err error)) error {
	retries := retry.NewBackoff(time.Millisecond, 100*time.Millisecond)
	for {
		var before stored.LineageRecord
		revision, err := s.table.Get(ctx, key, stored.LineageVersion, &before)
		r := recordFromStored(&before)
		if err == nil && r.empty() {
			err = s.checkRecordLimit(ctx)
		}
		if err != nil {
			return err
		}
		if changed, err := edit(r); err != nil || !changed {
			return err
		}
		after := r.toStored()
		if size := len(store.Encode(after)); size > limit.LineageRecordBytes {
			return refusal.Errorf("stored, this would take %d bytes, and the limit is %s: give it fewer edges or shorter texts",
				size, humanize.Bytes(limit.LineageRecordBytes))
		}
		_, err = s.table.Swap(ctx, key, revision, after)
		if !errors.Is(err, jetstream.ErrConflict) {
			return err
		}
		if err := retries.Wait(ctx); err != nil {
			return err
		}
	}
}

func (s *recordStore) checkRecordLimit(ctx context.Context) error {
	if _, err := s.catchUp(ctx); err != nil {
		return err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.records) >= limit.LineageRecords {
		return refusal.Errorf("the lineage graph holds %d records, which is the limit: make room with `wasmark lineage forget`",
			len(s.records))
	}
	return nil
}

// replaceLarge stores an import as an object, or with nil removes it.
func (s *recordStore) replaceLarge(ctx context.Context, key string, data []byte) error {
	var before uint64
	err := s.update(ctx, key, func(r *record) (bool, error) {
		if data == nil {
			if r.Object == nil {
				return false, graph.ErrNotFound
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
	// It is safe to remove older objects. A concurrent writer of one has read an older revision, so its write conflicts and
	// it stores its object again.
	return s.objects.Remove(ctx, key, before)
}
