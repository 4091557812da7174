// Package refusal marks the errors of requests that the stored pipelines or plugins do not allow.
package refusal

import (
	"fmt"
)

// Error is a request that was refused. Repeating the request will not help.
type Error struct{ error }

func (e Error) Unwrap() error { return e.error }

// Errorf returns an [Error].
func Errorf(format string, args ...any) error { return Error{fmt.Errorf(format, args...)} }
