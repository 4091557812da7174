// Package fatal defines the errors that stop a pipeline. After any other error, the step that failed is tried again.
package fatal

import (
	"errors"
	"fmt"
)

// ErrFenced means that another run owns the pipeline now.
var ErrFenced = errors.New("another run has taken the pipeline over")

// Error is a fault that waiting will not fix. It stops one pipeline.
type Error struct {
	Cause  string
	Remedy string // what a person can do; in `wasmark COMMAND NAME`, NAME stands for the pipeline
	// Risk says what could go wrong if the pipeline went on. If it is set, the pipeline stays stopped on every host until
	// someone resumes it, and `resume --force` can override the error.
	Risk Risk
}

func (e *Error) Error() string { return e.Cause }

// Risk is what a person accepts by forcing a stopped pipeline to go on. Its values are stored.
type Risk string

// The risks.
const (
	RiskInput  Risk = "input"  // windows may lack records
	RiskOutput Risk = "output" // the sink may lack results, or get some twice
	RiskChange Risk = "change" // a change cannot finish the recovery before it, so results may come twice
)

// OrReset ends the remedy of every error that can be overridden.
const OrReset = "`wasmark apply --reset -f FILE` starts over as a new generation"

// LostInput returns the error for records that a source no longer has.
func LostInput(format string, args ...any) *Error {
	return &Error{
		Cause: fmt.Sprintf(format, args...),
		Remedy: "`wasmark resume NAME --force` goes on from the last checkpoint with the input that is left: " +
			"windows that may lack records say `partial`, and results sent since that checkpoint may come again; " + OrReset,
		Risk: RiskInput,
	}
}

// LostOutput returns the error for a sink whose contents are unknown, or are not what was sent.
func LostOutput(format string, args ...any) *Error {
	return &Error{
		Cause: fmt.Sprintf(format, args...),
		Remedy: "`wasmark resume NAME --force` goes on from the last checkpoint: " +
			"results from before it are not sent again, and those sent since may come twice; " + OrReset,
		Risk: RiskOutput,
	}
}

// As returns the [Error] in err's chain, or nil.
func As(err error) *Error {
	found, _ := errors.AsType[*Error](err)
	return found
}
