// Package window keeps a pipeline's open windows and decides which of them an
// event joins, and when each gives a result.
//
// It knows nothing of watermarks or plugins. Time reaches it as a [Horizon],
// and accumulators are values of a type A that only an [Evaluator] looks into.
//
// The windows are a pipeline's keyed state. A store gives out what has changed as lists of [Entry], for checkpoints, and
// moves whole accumulators to a [Disk] when its memory is full. Neither changes which calls decide a result.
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

func (h Horizon) atLeast(other Horizon) Horizon {
	return Horizon{max(h.Fired, other.Fired), max(h.Expired, other.Expired)}
}

// Event is one value on its way into the windows of a key.
type Event struct {
	abi.Value
	Key   []byte
	Hash  uint32 // Hash(Key)
	Group uint16 // the key group, which is the same for all events of a key; or GroupOfKey

	Place Place // of the accumulator that takes it; the store sets this before it calls Evaluator.Add
}

// GroupOfKey stands for the key group that Options.GroupOf gives. Only a key that is new to the store needs it.
const GroupOfKey = math.MaxUint16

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
// each call had been done at once. To allow that, a store never reuses or moves an accumulator, and it calls
// Flush before it reads or evicts one.
type Evaluator[A any] interface {
	Add(into *A, e *Event)
	// Merge combines parts and stores the outcome in into, which may be the first of the parts.
	Merge(into *A, parts []*A)
	Fire(Firing[A])
	// Release says that the store is done with an accumulator.
	Release(*A)

	// Flush does all the work that has been postponed.
	Flush() error
	// Read returns an accumulator's bytes or, if it has failed, the reason.
	Read(*A) (data []byte, failed bool)
	// Postponed returns the frames of the values that have been added to an accumulator, and that Read lacks until the next Flush.
	Postponed(*A) []byte
	// Write sets an accumulator that has no postponed work to what Read gave.
	Write(into *A, p Place, data []byte, failed bool)
	// Evict is Release for an accumulator that has moved to the disk, and may come back through Write.
	Evict(*A)
	// Bytes returns the memory that accumulators and postponed work point to.
	Bytes() int64
	// Fail says that the disk has failed. The store's calls may be wrong from then on, so none of them may give an output.
	Fail(error)
}

// Store holds the open windows of one shape.
type Store interface {
	// Range returns the least and greatest event time whose windows fit an int64.
	Range() (least, greatest int64)
	// Boundary returns the first window boundary after t, or Never.
	Boundary(t int64) int64
	// LastEnd returns the end of the last window that a lone event at t would join.
	LastEnd(t int64) int64

	// HorizonOf returns the horizon that an event is judged by.
	HorizonOf(*Event) Horizon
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
	// something expires. An end is Never if there is none. If sessions or keys have spilled, it may be too early.
	Next() (fires Span, expires int64)
	// Nearest returns the bounds of a few open windows, for people to look at: up to fired that have fired and not expired,
	// and up to waiting that are still to fire, the first of those among them. Its cost does not grow with the store.
	Nearest(fired, waiting int) []Span
	// CopyParts copies a key's panes or sessions. It has the evaluator do none of its postponed work.
	CopyParts(key []byte) KeyParts
	// Prefetch is a hint that events with these key hashes are about to be added. It may do nothing.
	Prefetch(hashes []uint32)

	// Len returns the number of accumulators that hold events, in memory or on the disk.
	Len() int
	// Memory estimates the memory that the store and its accumulators take.
	Memory() int64
	// Spilled describes the entries that are only on the disk.
	Spilled() Spilled
	// SavedBytes estimates the size of all entries in their stored form.
	SavedBytes() int64

	// LimitMemory sets the memory past which the store spills. With 0, or without a disk, it never does.
	LimitMemory(bytes int64)
	// Spill moves entries to the disk if the store is past its limit. Call it after every few events.
	Spill()

	// SaveChanges appends about so many bytes of entries that are not saved, and counts them as saved. It reports whether
	// more may be left. Once none are, the entries saved so far give the store's state.
	SaveChanges(dst []byte, bytes int) (entries []byte, more bool)
	// SaveAllAgain counts every entry as not saved.
	SaveAllAgain()
	// Load restores an entry, unless it has expired, and counts it as saved. Only a store that has had no event can load.
	Load(*Entry) error
}

// Options are what every store needs.
type Options[A any] struct {
	Evaluator Evaluator[A]
	Horizon   Horizon
	Early     bool // Early will be called
	Disk      Disk // may be nil

	// Ahead has a horizon for each key group, or is nil. After a resharding, a group may come from a shard whose time was
	// further on. Its windows go by the later of the two horizons, so that they neither fire again nor reopen.
	Ahead []Horizon

	GroupOf func(key []byte) uint16 // for events with GroupOfKey, which a store with Ahead never gets
}

func (o *Options[A]) groupOf(e *Event) uint16 {
	if e.Group == GroupOfKey {
		return o.GroupOf(e.Key)
	}
	return e.Group
}

// horizonOf returns the horizon that the windows of a key group go by.
func (o *Options[A]) horizonOf(group uint16) Horizon {
	if int(group) >= len(o.Ahead) {
		return o.Horizon
	}
	return o.Horizon.atLeast(o.Ahead[group])
}

// firedAhead reports whether a window of a key group had fired before the group came to this store.
func (o *Options[A]) firedAhead(w Span, group uint16) bool {
	return int(group) < len(o.Ahead) && w.End <= o.Ahead[group].Fired
}

var errMisplaced = errors.New("it holds a window that this pipeline cannot have")

// ErrTwoGroups says that a source has put the records of one key into two key groups, whose windows cannot be joined.
var ErrTwoGroups = errors.New("a key has open windows in two key groups")
