// Package window keeps a pipeline's open windows and decides which of them an
// event joins, and when each gives a result.
//
// It knows nothing of watermarks or plugins. Time reaches it as a [Horizon],
// and accumulators are values of a type A that only an [Evaluator] looks into.
package window

import (
	"errors"
	"math"

	"github.com/wasmark/wasmark/abi"
)

// Never is the end of time. No window ends there.
const Never = math.MaxInt64

// Span is the time from Start up to, but not including, End, in nanoseconds since 1970.
type Span struct{ Start, End int64 }

// Horizon says how far time has come: a window has fired if its end is at or
// before Fired, and has expired if it is at or before Expired. Neither falls,
// and Expired ≤ Fired.
type Horizon struct{ Fired, Expired int64 }

// Event is one value on its way into the windows of a key.
type Event struct {
	abi.Value
	Key  []byte
	Hash uint32 // Hash(Key)

	Place Place // of the accumulator that takes it; the store sets this before it calls Evaluator.Add
}

// Place says which key and which pane or session an accumulator belongs to.
type Place struct {
	Key  string
	Span *Span // the store's own, so it follows a session as that grows
}

// Outcome says how many of its windows took an event.
type Outcome uint8

// The outcomes.
const (
	Taken Outcome = iota
	PartlyTaken
	Refused
)

// Evaluator does the computing for a store. It may postpone the work, as long as the results are the same as if
// each call had been done at once. To allow that, a store never reuses or moves an accumulator.
type Evaluator[A any] interface {
	Add(into *A, e *Event)
	// Merge combines parts and stores the outcome in into, which may be the first of the parts.
	Merge(into *A, parts []*A)
	Fire(Firing[A])
	// Release says that the store is done with an accumulator.
	Release(*A)
}

// Store holds the open windows of one shape.
type Store[A any] interface {
	// Range returns the least and greatest event time whose windows fit an int64.
	Range() (least, greatest int64)
	// Boundary returns the first window boundary after t, or Never.
	Boundary(t int64) int64
	// LastEnd returns the end of the last window that a lone event at t would join.
	LastEnd(t int64) int64

	// Add puts an event into its windows. Its time must be within Range. Any of those windows that has already fired
	// fires again.
	Add(*Event) Outcome
	// Advance fires windows, in order of end, start and key, and expires them.
	Advance(Horizon)
	// Early fires each window that has changed since the last call and has not fired.
	Early()
	// Changed reports whether Early may have something to do.
	Changed() bool
	// Next returns the first window still to fire, and the first end at which
	// something expires. An end is Never if there is none.
	Next() (fires Span, expires int64)

	// Len returns the number of accumulators that hold events.
	Len() int
	// Bytes estimates the store's memory, apart from what accumulators point to.
	Bytes() int64

	// Save yields the store's contents in an order that depends only on its events. The evaluator must have no work
	// left.
	Save(yield func(*SavedState[A]))
	// Load restores one saved state, in the order of Save. It returns the accumulator for the caller to fill in, if
	// the state has one.
	Load(*SavedState[A]) (*A, error)
}

// Options are what every store needs.
type Options[A any] struct {
	Evaluator Evaluator[A]
	Horizon   Horizon
	Early     bool // Early will be called
}

// SavedState is what a store keeps for one key in a pane, a session or a sliding window.
type SavedState[A any] struct {
	Span
	Key       []byte
	CountOnly bool // it only counts a sliding window's results, and has no accumulator
	Changed   bool
	Sent      uint64
	Replaces  []Span
	Acc       *A    // set by Save
	Place     Place // set by Load, if it returns an accumulator
}

var errMisplaced = errors.New("it holds a window that this pipeline cannot have")
