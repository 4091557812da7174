package offline

import (
	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/engine"
)

// inBackground gives the engine's calls to other cores, which would have nothing to do while many windows fire.
func inBackground(plugin engine.Plugin) engine.Begin {
	return func(op abi.Op, request, reply []byte) func() ([]byte, error) {
		done := make(chan error, 1)
		go func() {
			var err error
			reply, err = plugin.Call(op, request, reply)
			done <- err
		}()
		return func() ([]byte, error) {
			err := <-done
			return reply, err
		}
	}
}
