package tables

import (
	"context"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Open is the tables of one execution of a pipeline. A nil Open has none. It is safe for concurrent use.
type Open struct {
	tables   []spec.Table
	since    map[string]int64
	retrier  *retry.Retrier
	files    map[string]*table.File // by the table's name
	buckets  map[string]*bucket
	releases []func()
}

// Views says how much of each bucket some records see.
type Views = map[string]stored.BucketView

// Open opens the tables of p, which is a spec of d's generation. It waits for those that are missing.
func (s *Store) Open(ctx context.Context, retrier *retry.Retrier, d *stored.Definition, p *spec.Pipeline) (*Open, error) {
	if len(p.Tables) == 0 {
		return nil, nil
	}
	o := &Open{tables: p.Tables, since: d.BucketsSince, retrier: retrier, files: map[string]*table.File{}, buckets: map[string]*bucket{}}
	for _, name := range p.Buckets() {
		b, release := s.buckets.use(name, func() *bucket { return s.newBucket(name) })
		o.buckets[name], o.releases = b, append(o.releases, release)
		s.opened.Store(name, true)
	}
	_, err := o.CatchUp(ctx)
	for _, t := range p.Tables {
		if t.File == "" || err != nil {
			continue
		}
		err = retrier.Do(ctx, "read table "+t.Name, func() error {
			file, release, err := s.openFile(ctx, d.Name, t.Digest)
			if err == nil {
				o.files[t.Name], o.releases = file, append(o.releases, release)
			}
			return err
		})
	}
	if err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// Close frees the tables that no other pipeline uses.
func (o *Open) Close() {
	if o != nil {
		for _, release := range o.releases {
			release()
		}
	}
}

// HasBuckets reports whether any table can change.
func (o *Open) HasBuckets() bool { return o != nil && len(o.buckets) > 0 }

// CatchUp reads every change that the buckets have stored so far, and returns views that end there.
func (o *Open) CatchUp(ctx context.Context) (views Views, err error) {
	if !o.HasBuckets() {
		return nil, nil
	}
	views = Views{}
	for name, b := range o.buckets {
		err := o.retrier.Do(ctx, "read bucket "+name, func() error {
			state, err := b.catchUp(ctx)
			if err == nil {
				views[name] = state.BucketView
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return views, nil
}

// CheckHas returns an error if a history lacks changes that a recovery has to see again.
func (o *Open) CheckHas(views Views) error {
	for name, view := range views {
		if b := o.buckets[name]; b != nil && b.current.Load().From > view.From {
			return fatal.LostInput("bucket %s or its history, stream %s, has been created again, and the recovery needs the earlier rows",
				name, b.mirror)
		}
	}
	return nil
}

// ChangesThePast reports whether the records that arrived up to a time could have seen other rows, had they had later views. That
// happens if a change was still being stored when they were read.
func (o *Open) ChangesThePast(clock int64, seen, later Views) bool {
	for name, view := range later {
		earlier, used := seen[name]
		state := o.buckets[name].current.Load()
		switch {
		case !used || earlier == view:
		case earlier.MaxAge != view.MaxAge, earlier.From != view.From,
			state.changes.TimeAfter(earlier.Seq) <= max(clock, o.from(name, view)):
			return true
		}
	}
	return false
}

// from returns the time at which a bucket held what counts as having always been there.
func (o *Open) from(bucket string, view stored.BucketView) int64 {
	return max(o.since[bucket], view.From)
}

// Tables returns the tables as records see them that arrive at a time or later.
func (o *Open) Tables(views Views, clock int64) table.Set {
	if o == nil {
		return nil
	}
	set := table.Set{}
	for _, t := range o.tables {
		if t.File != "" {
			set[t.Name] = o.files[t.Name]
			continue
		}
		view := views[t.Bucket]
		set[t.Name] = &table.View{
			History: o.buckets[t.Bucket].current.Load().changes, Seq: view.Seq, MaxAge: view.MaxAge, From: max(clock, o.from(t.Bucket, view)),
		}
	}
	return set
}

// Size describes an open table.
type Size struct {
	Name  string `json:"name"`
	Rows  int    `json:"rows"` // for a bucket, also those that were removed lately
	Bytes int64  `json:"bytes"`
	// Missed counts the changes to a bucket that were overwritten before its history had them, since the host opened it.
	Missed uint64 `json:"missed,omitempty"`
}

// Sizes describes each table.
func (o *Open) Sizes() (sizes []Size) {
	if o == nil {
		return nil
	}
	for _, t := range o.tables {
		size := Size{Name: t.Name}
		if file := o.files[t.Name]; file != nil {
			size.Rows, size.Bytes = file.Len(), file.Bytes()
		} else {
			state := o.buckets[t.Bucket].current.Load()
			size.Rows, size.Bytes = state.changes.Size()
			size.Missed = state.missed
		}
		sizes = append(sizes, size)
	}
	return sizes
}

// Bytes estimates the memory that the tables take.
func (o *Open) Bytes() (bytes int64) {
	for _, size := range o.Sizes() {
		bytes += size.Bytes
	}
	return bytes
}
