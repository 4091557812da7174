package registry

import "fmt"

// Refusal is a request that what is stored does not allow. Trying again will not help.
type Refusal struct{ error } //nolint:errname // like stream.Halt, it is named for what it tells the user

func (r Refusal) Unwrap() error { return r.error }

// Refusef returns a [Refusal].
func Refusef(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }
