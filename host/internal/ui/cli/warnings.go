package cli

import (
	"fmt"
	"io"

	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// printConfigWarnings prints a plugin's warnings about its config, in the form that compilers use.
func printConfigWarnings(w io.Writer, warnings []*spec.Error) {
	for _, warning := range warnings {
		marked := *warning
		marked.Err = fmt.Errorf("warning: %w", warning.Err)
		fmt.Fprintln(w, printable(marked.Error()))
	}
}
