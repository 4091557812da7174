package yamlnode

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Error is a fault in a file. Line and Column count from 1, and are 0
// when the fault is with the file as a whole.
type Error struct {
	Path         string
	Line, Column int
	Pointer      string // the JSON Pointer of the faulty value, if known
	Position     int    // the faulty byte of that value, from 1; 0 for the whole value
	Err          error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.Path, e.Err)
	}
	return fmt.Sprintf("%s:%d:%d: %v", e.Path, e.Line, e.Column, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Position is a place in a file, counted from 1. The zero value stands for the whole file.
type Position struct{ Line, Column int }

// ShownErrors is the most errors shown for one file, so that the wrong kind of file does not fill the screen.
const ShownErrors = 50

// Report gathers the faults of one file.
type Report struct {
	Path   string
	faults []*Error
}

// Len returns the number of faults so far.
func (r *Report) Len() int { return len(r.faults) }

// Addf records a fault.
func (r *Report) Addf(at Position, format string, args ...any) {
	r.faults = append(r.faults, &Error{Path: r.Path, Line: at.Line, Column: at.Column, Err: fmt.Errorf(format, args...)})
}

// Err joins an [*Error] for every fault, in the order of the file. It is nil if there is none.
func (r *Report) Err() error {
	slices.SortStableFunc(r.faults, func(a, b *Error) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	// An alias repeats the faults of its anchor.
	faults := slices.CompactFunc(r.faults, func(a, b *Error) bool { return a.Error() == b.Error() })
	var joined []error
	for _, fault := range faults[:min(len(faults), ShownErrors)] {
		joined = append(joined, fault)
	}
	if more := len(faults) - ShownErrors; more > 0 {
		joined = append(joined, &Error{Path: r.Path, Err: fmt.Errorf("and %d more", more)})
	}
	return errors.Join(joined...)
}
