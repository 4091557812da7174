package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// saveShape writes the settings that give saved state its meaning.
func (e *Engine) saveShape(w *encoder) {
	s, by := e.shape, e.partitionBy
	for _, text := range []string{string(s.Type), string(s.Unit), s.TimeZone, string(by.Kind), by.Header} {
		w.bytes([]byte(text))
	}
	w.ints(int64(s.Size), int64(s.Slide), int64(s.Offset), int64(s.Gap), int64(by.Token))
	w.uint(uint64(len(e.sources)))
	for _, source := range e.sources {
		w.bytes([]byte(describeSource(source)))
	}
}

func (e *Engine) checkShape(r *decoder) error {
	s := spec.Window{Type: spec.WindowType(r.bytes()), Unit: spec.Unit(r.bytes()), TimeZone: string(r.bytes())}
	by := spec.PartitionBy{Kind: spec.PartitionKind(r.bytes()), Header: string(r.bytes())}
	var token int64
	r.ints((*int64)(&s.Size), (*int64)(&s.Slide), (*int64)(&s.Offset), (*int64)(&s.Gap), &token)
	by.Token = int(token)
	var had, has []string
	for n := r.count(); n > 0 && r.err == nil; n-- {
		had = append(had, string(r.bytes()))
	}
	for _, source := range e.sources {
		has = append(has, describeSource(source))
	}
	switch {
	case r.err != nil:
		return damaged(r.err)
	case describeWindow(s) != describeWindow(e.shape):
		return incompatible("window", describeWindow(s), describeWindow(e.shape))
	case by != e.partitionBy:
		return incompatible("watermark.partition_by", describePartitions(by), describePartitions(e.partitionBy))
	case !slices.Equal(had, has):
		return incompatible("sources", strings.Join(had, ", "), strings.Join(has, ", "))
	}
	return nil
}

func incompatible(setting, was, is string) error {
	return fmt.Errorf("%w: %s changed from %q to %q; change it back, or start over with apply --reset",
		ErrIncompatible, setting, clip(was), is)
}

// describeSource is part of the snapshot's format, so its words must stay.
func describeSource(s spec.Source) string {
	switch {
	case s.Pipeline != "":
		return "pipeline " + s.Pipeline
	case s.Stream != "":
		return "stream " + s.Stream
	}
	return "file"
}

func describeWindow(w spec.Window) string {
	text := string(w.Type)
	for _, d := range []struct {
		name  string
		value time.Duration
	}{{"size", w.Size}, {"slide", w.Slide}, {"offset", w.Offset}, {"gap", w.Gap}} {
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
