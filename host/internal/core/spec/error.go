package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Error is a fault in a pipeline file. Line and Column count from 1, and are 0
// when the fault is with the file as a whole.
type Error struct {
	Path         string
	Line, Column int
	Pointer      string // the JSON Pointer that [File.Errorf] was given
	Err          error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.Path, e.Err)
	}
	return fmt.Sprintf("%s:%d:%d: %v", e.Path, e.Line, e.Column, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

type position struct{ line, column int }

// shownFaults keeps a file that is no pipeline at all from filling the screen.
const shownFaults = 50

// report gathers the faults of one file.
type report struct {
	path   string
	faults []*Error
}

func (r *report) add(at position, format string, args ...any) {
	r.faults = append(r.faults, &Error{Path: r.path, Line: at.line, Column: at.column, Err: fmt.Errorf(format, args...)})
}

func (r *report) err() error {
	slices.SortStableFunc(r.faults, func(a, b *Error) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	// An alias repeats the faults of its anchor.
	faults := slices.CompactFunc(r.faults, func(a, b *Error) bool { return a.Error() == b.Error() })
	var joined []error
	for _, fault := range faults[:min(len(faults), shownFaults)] {
		joined = append(joined, fault)
	}
	if more := len(faults) - shownFaults; more > 0 {
		joined = append(joined, &Error{Path: r.path, Err: fmt.Errorf("and %d more", more)})
	}
	return errors.Join(joined...)
}
