package replay

import "github.com/wasmark/wasmark/abi"

// crew shares out the plugin's work among one goroutine for each core. The engine's
// goroutine is one of them: it works whenever it would wait. With more goroutines
// than cores, Go would leave the engine waiting behind work that is less urgent.
//
// The engine's own calls come first, and extracting ahead fills the gaps.
type crew struct {
	*feed
	calls chan func()
}

// queuedCalls is as many as the engine begins at once. Any more are made on the spot.
const queuedCalls = 16

// help works until ctx has ended, and with it the feed.
func (c *crew) help() {
	for {
		if c.call() {
			continue
		}
		did, retry := c.extract()
		if did {
			continue
		}
		if retry == nil && c.ctx.Err() != nil {
			return
		}
		select {
		case call := <-c.calls:
			call()
		case <-retry:
		case <-c.ctx.Done():
		}
	}
}

// call makes one of the engine's calls, if any is waiting.
func (c *crew) call() bool {
	select {
	case call := <-c.calls:
		call()
		return true
	default:
		return false
	}
}

// begin is an [engine.Begin].
func (c *crew) begin(op abi.Op, request, reply []byte) func() ([]byte, error) {
	done := make(chan error, 1)
	call := func() {
		var err error
		reply, err = c.plugin.Call(op, request, reply)
		done <- err
	}
	select {
	case c.calls <- call:
	default:
		call()
	}
	return func() ([]byte, error) {
		err := await(c, done)
		return reply, err
	}
}

// await receives for the engine's goroutine, which works until there is something to receive.
// It leaves an input that may stall to the others, as results must not wait for it.
func await[T any](c *crew, from <-chan T) T {
	for did := true; did && len(from) == 0; {
		if did = c.call(); !did && !c.stalls {
			did, _ = c.extract()
		}
	}
	return <-from
}
