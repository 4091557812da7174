// Package fatal has the errors that stop a pipeline, as against those after which a step is tried again.
package fatal

import (
	"errors"
	"fmt"
)

// ErrFenced means that another run owns the pipeline now.
var ErrFenced = errors.New("another run has taken the pipeline over")

// Error is a fault that waiting will not mend. It stops one pipeline.
type Error struct {
	Cause  string
	Remedy string // what a person can do; in `wasmark COMMAND NAME`, NAME stands for the pipeline
	// Risk is what going on would put at stake. Unless it is empty, the halt
	// stands on every host until someone answers it, and can be forced.
	Risk Risk
}

func (h *Error) Error() string { return h.Cause }

// Risk is what someone accepts who forces a pipeline on. Its values are stored.
type Risk string

// The risks.
const (
	RiskInput  Risk = "input"  // windows may lack records
	RiskOutput Risk = "output" // the sink may lack results, or get some twice
	RiskChange Risk = "change" // a change cannot finish the recovery before it, so results may come twice
)

// OrReset ends the way on of every halt that can be forced.
const OrReset = "`wasmark apply --reset -f FILE` starts over as a new generation"

// LostInput returns the Halt for records that a source no longer has.
func LostInput(format string, args ...any) *Error {
	return &Error{
		Cause: fmt.Sprintf(format, args...),
		Remedy: "`wasmark resume NAME --force` goes on from the last checkpoint with the input that is left: " +
			"windows that may lack records say `partial`, and results sent since that checkpoint may come again; " + OrReset,
		Risk: RiskInput,
	}
}

// LostOutput returns the Halt for a sink whose contents are not known, or not what was sent.
func LostOutput(format string, args ...any) *Error {
	return &Error{
		Cause: fmt.Sprintf(format, args...),
		Remedy: "`wasmark resume NAME --force` goes on from the last checkpoint: " +
			"results from before it are not sent again, and those sent since may come twice; " + OrReset,
		Risk: RiskOutput,
	}
}

// As returns the Halt in err, or nil.
func As(err error) *Error {
	halt, _ := errors.AsType[*Error](err)
	return halt
}
