// Package host is Wasmark as a program: an event-time stream processor for
// NATS JetStream that runs Wasm plugins.
package host

import (
	"os"

	"github.com/wasmark/wasmark/host/internal/ui/cli"
)

// Main runs the wasmark command with the process's arguments, and exits with its status.
func Main() {
	os.Exit(cli.Main(os.Args[1:]))
}
