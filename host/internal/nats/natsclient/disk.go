package natsclient

import (
	"errors"
	"fmt"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// DiskTrouble says why the embedded broker cannot store anything. It is nil if it can, and for any other broker.
func (c *Conn) DiskTrouble() error {
	if c.embedded == nil {
		return nil
	}
	return c.embedded.Failure()
}

// addDiskCause names the embedded broker's disk in the error of a write, if the disk is the likely cause.
// The server itself leaves such a write unanswered, or reports its batch as incomplete.
func (c *Conn) addDiskCause(err error) error {
	if c.embedded == nil || err == nil || hasCode(err, codeWrongSequence) {
		return err
	}
	dir := c.embedded.Dir()
	if full := c.embedded.CheckDisk(); full != nil {
		if hasCode(err, codeBatchIncomplete) || errors.Is(err, jetstream.ErrStorageFull) {
			return fmt.Errorf("%w: %w", jetstream.ErrRefused, full)
		}
		return fmt.Errorf("%w; the disk that holds %s is full", err, dir)
	}
	if errors.Is(err, jetstream.ErrStorageFull) {
		return fmt.Errorf("%w; the embedded broker keeps to three quarters of the room on the disk that holds %s", err, dir)
	}
	return err
}
