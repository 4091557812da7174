package fatal

import "fmt"

// Guard calls do, and turns its panic into an [Error]. Every goroutine that works for a pipeline runs under it, so that a
// bug stops that pipeline and not the host.
func Guard(do func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = &Error{
				Cause:  fmt.Sprintf("internal error: %v", p),
				Remedy: "please report it; `wasmark resume NAME` tries again from the last checkpoint",
			}
		}
	}()
	return do()
}
