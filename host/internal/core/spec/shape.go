package spec

import (
	"slices"
	"time"
)

// Shape is the settings that give a pipeline's state its meaning. A change keeps the state only if it keeps the shape.
// The plugin's fingerprint also has to fit, which abi.Compatible decides.
type Shape struct {
	Window      Window
	PartitionBy PartitionBy
	PerKey      bool
	Sources     []string // "stream NAME", "pipeline NAME" or "file"; snapshots store these words

	// Snapshots do not store the rest, so only an apply can see it change.
	KeyGroups     int
	Until         []time.Time // of each source
	ShardSubjects [][]string  // of each source, sorted
}

// Shape returns the shape of the pipeline's state.
func (p *Pipeline) Shape() Shape {
	shape := Shape{Window: p.Window, PartitionBy: p.Watermark.PartitionBy, PerKey: p.Watermark.PerKey, KeyGroups: p.Groups()}
	for _, source := range p.Sources {
		name := "file"
		if source.Pipeline != "" {
			name = "pipeline " + source.Pipeline
		} else if source.Stream != "" {
			name = "stream " + source.Stream
		}
		shape.Sources = append(shape.Sources, name)
		shape.Until = append(shape.Until, source.Until)
		shape.ShardSubjects = append(shape.ShardSubjects, slices.Sorted(slices.Values(source.Sharded)))
	}
	return shape
}

// ShapeChange names the part of a [Shape] that differs.
type ShapeChange int

// The parts of a shape, in the order in which [Shape.Compare] checks them.
const (
	SameShape ShapeChange = iota
	WindowChanged
	SourcesChanged // the list of sources, or an `until`
	// ShardSubjectsChanged counts because only the publisher knows whether a key has the same group under another pattern.
	ShardSubjectsChanged
	KeyGroupsChanged
	PartitionByChanged
	ScopeChanged
)

// Compare returns the first part in which two shapes differ.
func (s Shape) Compare(other Shape) ShapeChange {
	switch {
	case s.Window != other.Window:
		return WindowChanged
	case !slices.Equal(s.Sources, other.Sources), !slices.EqualFunc(s.Until, other.Until, time.Time.Equal):
		return SourcesChanged
	case !slices.EqualFunc(s.ShardSubjects, other.ShardSubjects, slices.Equal):
		return ShardSubjectsChanged
	case s.KeyGroups != other.KeyGroups:
		return KeyGroupsChanged
	case s.PerKey != other.PerKey:
		return ScopeChanged
	case s.PartitionBy != other.PartitionBy:
		return PartitionByChanged
	}
	return SameShape
}
