package engine

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// stateShape returns the settings that give saved state its meaning.
func (r *rules) stateShape() spec.Shape {
	p := spec.Pipeline{Window: r.shape, Sources: r.sources, Watermark: spec.Watermark{PartitionBy: r.partitionBy, PerKey: r.perKey}}
	return p.Shape()
}

func (e *Engine) saveShape(w *encoder) {
	shape := e.stateShape()
	s, by := shape.Window, shape.PartitionBy
	for _, text := range []string{string(s.Type), string(s.Unit), s.TimeZone, string(by.Kind), by.Header} {
		w.bytes([]byte(text))
	}
	w.ints(int64(s.Size), int64(s.Slide), int64(s.Offset), int64(s.Gap), int64(by.Token))
	w.uint(uint64(len(shape.Sources)))
	for _, source := range shape.Sources {
		w.bytes([]byte(source))
	}
	w.ints(int64(s.Step))
	w.flags(e.perKey, e.storesByKey)
}

// checkShape reads the shape of a snapshot, and refuses one that differs from the pipeline's. It also takes over storesByKey.
func (e *Engine) checkShape(r *decoder, version uint64) error {
	s := spec.Window{Type: spec.WindowType(r.bytes()), Unit: spec.Unit(r.bytes()), TimeZone: string(r.bytes())}
	by := spec.PartitionBy{Kind: spec.PartitionKind(r.bytes()), Header: string(r.bytes())}
	var token int64
	r.ints((*int64)(&s.Size), (*int64)(&s.Slide), (*int64)(&s.Offset), (*int64)(&s.Gap), &token)
	by.Token = int(token)
	current := e.stateShape()
	saved := current // for the parts that a snapshot does not store
	saved.Window, saved.PartitionBy, saved.Sources = s, by, nil
	for n := r.count(); n > 0 && r.err == nil; n-- {
		saved.Sources = append(saved.Sources, string(r.bytes()))
	}
	var storedByKey bool
	saved.PerKey = false
	if version >= 3 {
		r.ints((*int64)(&saved.Window.Step))
		r.flags(&saved.PerKey, &storedByKey)
	}
	e.storesByKey = e.storesByKey || storedByKey
	if r.err != nil {
		return damaged(r.err)
	}
	switch saved.Compare(current) {
	case spec.SameShape:
		return nil
	case spec.WindowChanged:
		return incompatible("window", describeWindow(saved.Window), describeWindow(current.Window))
	case spec.ScopeChanged:
		scopes := map[bool]string{false: "pipeline", true: "key"}
		return incompatible("watermark.scope", scopes[saved.PerKey], scopes[current.PerKey])
	case spec.PartitionByChanged:
		return incompatible("watermark.partition_by", describePartitions(saved.PartitionBy), describePartitions(current.PartitionBy))
	default:
		return incompatible("sources", strings.Join(saved.Sources, ", "), strings.Join(current.Sources, ", "))
	}
}

func incompatible(setting, was, is string) error {
	return fmt.Errorf("%w: %s changed from %q to %q; change it back, or start over with apply --reset",
		ErrIncompatible, setting, clip(was), is)
}

func describeWindow(w spec.Window) string {
	text := string(w.Type)
	for _, d := range []struct {
		name  string
		value time.Duration
	}{{"size", w.Size}, {"slide", w.Slide}, {"step", w.Step}, {"offset", w.Offset}, {"gap", w.Gap}} {
		if d.value != 0 {
			text += fmt.Sprintf(", %s %s", d.name, d.value)
		}
	}
	if w.Type == spec.Calendar {
		text += fmt.Sprintf(", %s in %s", w.Unit, cmp.Or(w.TimeZone, "UTC"))
	}
	return text
}

func describePartitions(by spec.PartitionBy) string {
	switch by.Kind {
	case spec.ByToken:
		return fmt.Sprintf("token:%d", by.Token)
	case spec.ByHeader:
		return "header:" + by.Header
	default:
		return string(by.Kind)
	}
}
