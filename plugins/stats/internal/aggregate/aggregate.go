// Package aggregate holds the aggregates of builtin:stats: what each takes from an event, how it is stored, and what it gives.
//
// An event's value holds an input for each aggregate except count(*), and an accumulator holds a cell for each, both in the
// order of the list. Each starts with a tag. Integers are little-endian, and a number is as package number stores it.
//
//	                           input                     cell
//	count                      the number 1              a number
//	sum                        a number                  a total: a number, after tagFloats and two floats if there were floats
//	avg                        a number                  the count as a number, and a total
//	stddev                     a number                  tagState, count, mean, squares
//	min, max                   a rank, or tagWord        tagWord and a frame if there was a missing word, then a rank or tagNone
//	first, last                tagText and JSON          tagState, a count of 4 bytes, and for each pick: time, ordinal, JSON
//	top, max_by, min_by        a rank, then JSON         the same, with a rank before each JSON
//	count distinct             tagText and the value     a set
//	approx_count_distinct      tagText and its hash      a set, or tagRegisters and the registers
//	percentile                 tagText and its key       a set with counts
//	approx_percentile          a number, a rounded key   the least number, the greatest, and a set with counts
//
// A rank is a number, or tagText and a frame. JSON, values, hashes and keys stand in frames. Any input or cell may be tagNone
// alone, for no value, and any cell may be tagUnknown alone. Checkpoints hold cells, so a change here needs a new version of the
// fingerprint and a migration.
//
// Storing a cell loses nothing, so it does not matter how events are split over calls.
package aggregate

import (
	"errors"
	"slices"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/plugins/stats/internal/number"
	"github.com/wasmark/wasmark/sdk/field"
)

// Function says what an aggregate keeps. Its value goes into fingerprints.
type Function uint8

// The functions.
const (
	CountAll Function = iota // count(*) without a filter, which needs no input
	Count
	Sum
	Avg
	Min
	Max
	Stddev
	First
	Last
	Greatest // top and max_by
	Least    // min_by
	Distinct
	ApproxDistinct
	Percentile
	ApproxPercentile
)

// Is reports whether f is one of the given functions.
func (f Function) Is(functions ...Function) bool { return slices.Contains(functions, f) }

const (
	tagNone      = 0
	tagUnknown   = 1 // the aggregate was added while the window was open
	tagText      = 2
	tagWord      = 3 // a missing word
	tagFloats    = 4
	tagState     = 5
	tagRegisters = 6
)

// These tags start an input that is null, and one that is a frame.
const NoInput, TextInput = tagNone, tagText

var errMalformed = errors.New("the accumulator or event was not written under this config")

// Aggregate is one member of a [List].
type Aggregate struct {
	Function Function
	Keep     int    // how many picks First, Last, Greatest and Least hold
	Text     string // as the config has it
}

// cell is the state of one aggregate during a call. It may refer to the request.
type cell interface {
	// add and merge read an input and a stored cell, whose tag is neither tagNone nor tagUnknown.
	add(r *reader, e *abi.Value)
	merge(r *reader)
	// store and result are called only after one of those.
	store(dst []byte) ([]byte, error)
	result(o *Output) *expr.Value
	reset()
}

func newCell(a *Aggregate) cell {
	switch a.Function {
	case CountAll, Count, Sum:
		return &sumCell{}
	case Avg:
		return &avgCell{}
	case Min:
		return &extremeCell{sign: -1}
	case Max:
		return &extremeCell{sign: 1}
	case Stddev:
		return &stddevCell{}
	case Distinct:
		return &distinctCell{text: a.Text}
	case ApproxDistinct:
		return &approxDistinctCell{}
	case Percentile:
		return &percentileCell{text: a.Text, values: set{counted: true}}
	case ApproxPercentile:
		return &approxPercentileCell{rounded: set{counted: true}}
	}
	return &picksCell{function: a.Function, keep: a.Keep}
}

type member struct {
	Aggregate
	cell            cell
	filled, unknown bool
}

// List folds events and accumulators for the aggregates of one config.
type List struct {
	members []member
	slots   []slot // nil unless every aggregate has the short path
	reader  reader // of accumulators
	inputs  reader // of events
	event   abi.Value
}

// NewList returns the list of the given aggregates.
func NewList(aggregates []Aggregate) *List {
	l := &List{slots: slotsFor(aggregates)}
	for _, a := range aggregates {
		l.members = append(l.members, member{Aggregate: a, cell: newCell(&a)})
	}
	return l
}

// Add appends the accumulator that stands for a group.
func (l *List) Add(dst []byte, g *abi.Group) ([]byte, error) {
	return l.fold(dst, g.Accumulator, g.Values, true)
}

// Merge appends the one accumulator that stands for several.
func (l *List) Merge(dst []byte, m *abi.Merge) ([]byte, error) {
	return l.fold(dst, nil, m.Accumulators, false)
}

// foldCells appends what an accumulator and a list of events, or of more accumulators, give together.
func (l *List) foldCells(dst, accumulator, list []byte, ofEvents bool) ([]byte, error) {
	if ofEvents {
		// If each of several large sets grew the reply in turn, the copies would fill the memory.
		return l.addEvents(slices.Grow(dst, len(accumulator)+len(accumulator)/8), accumulator, list)
	}
	defer l.Reset()
	ok := l.merge(accumulator)
	for rest := list; ok && len(rest) > 0; {
		var frame []byte
		frame, rest, ok = abi.Next(rest)
		ok = ok && l.merge(frame)
	}
	if !ok {
		return nil, errMalformed
	}
	return l.store(dst)
}

// Load reads the accumulator that the list's outputs are evaluated on. Reset must follow.
func (l *List) Load(accumulator []byte) error {
	if !l.merge(accumulator) {
		return errMalformed
	}
	return nil
}

// Unknown reports whether an aggregate of the loaded accumulator was added while its window was open.
func (l *List) Unknown(index int) bool { return l.members[index].unknown }

// Reset empties the cells.
func (l *List) Reset() {
	for i := range l.members {
		m := &l.members[i]
		if m.filled {
			m.cell.reset()
		}
		m.filled, m.unknown = false, false
	}
	l.reader, l.inputs = reader{}, reader{}
}

func (l *List) merge(accumulator []byte) bool {
	r := &l.reader
	r.start(accumulator)
	for i := 0; i < len(l.members) && len(accumulator) > 0; i++ {
		l.members[i].merge(r)
	}
	return r.done()
}

func (m *member) merge(r *reader) {
	switch {
	case r.take(tagNone):
	case r.take(tagUnknown):
		m.unknown = true
	default:
		m.filled = true
		m.cell.merge(r)
	}
}

func (l *List) store(dst []byte) (_ []byte, err error) {
	for i := range l.members {
		dst, err = l.members[i].store(dst)
		if err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (m *member) store(dst []byte) ([]byte, error) {
	switch {
	case m.unknown:
		return append(dst, tagUnknown), nil
	case !m.filled:
		return append(dst, tagNone), nil
	}
	return m.cell.store(dst)
}

// Output evaluates one aggregate of the loaded accumulator. Several outputs may read one aggregate in different ways.
type Output struct {
	List  *List
	Index int
	Share number.Number // the q of a percentile
	// Members names the two members of each object that top gives. The first is empty if x is by. Both are empty for other functions.
	Members [2]string

	out    expr.Value
	reader field.Reader
	object []byte
}

// Eval implements [expr.Evaluator].
func (o *Output) Eval() *expr.Value {
	switch m := &o.List.members[o.Index]; {
	case m.unknown:
	case m.filled:
		return m.cell.result(o)
	case m.Function.Is(CountAll, Count, Distinct, ApproxDistinct):
		return o.out.SetNumber(number.Int(0))
	}
	return expr.NullValue()
}
