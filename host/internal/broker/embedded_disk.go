package broker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/wasmark/wasmark/host/internal/stream"
)

// After one failed write, nats-server refuses all further writes to that stream
// until it is restarted. And it sets its storage limit once, from the space
// that is free when it starts. So the host watches the disk, and restarts the
// embedded server when that would let it store again.

const (
	diskCheckEvery = time.Second
	// leastRoom is the free space below which a disk counts as full. A server
	// that starts with none cannot open its streams, which then seem to be gone.
	leastRoom = 8 << 20
	// longestRestartPause spaces out restarts while writes fail although the disk seems well.
	longestRestartPause = time.Minute
)

// diskError says that the embedded broker cannot store anything at present.
type diskError struct {
	dir   string
	cause error // nil if the disk is full
}

func (e *diskError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("the disk that holds %s is full, and the embedded broker needs %d MiB free there", e.dir, leastRoom>>20)
	}
	return fmt.Sprintf("the embedded broker cannot write to the disk that holds %s: %v", e.dir, e.cause)
}

func (e *diskError) Is(target error) bool { return target == stream.ErrStorageFull && e.cause == nil }

// writeFailed hears from the server's log that a stream takes no more writes.
func (e *Embedded) writeFailed(cause error) {
	if isDiskFull(cause) {
		cause = nil
	}
	e.trouble.CompareAndSwap(nil, &diskError{e.dir, cause})
}

// DiskTrouble says why the embedded broker cannot store anything. It is nil if it can, and for any other broker.
func (c *Conn) DiskTrouble() error {
	if c.embedded == nil {
		return nil
	}
	if trouble := c.embedded.trouble.Load(); trouble != nil {
		return trouble
	}
	return nil
}

// blameDisk names the disk in the error of a write, if that is the likely cause.
// The server leaves such a write unanswered, or calls its batch incomplete.
func (c *Conn) blameDisk(err error) error {
	if c.embedded == nil || err == nil || hasCode(err, codeWrongSequence) {
		return err
	}
	dir := c.embedded.dir
	if free, freeErr := freeSpace(dir); freeErr == nil && free < leastRoom {
		if hasCode(err, codeBatchIncomplete) || errors.Is(err, stream.ErrStorageFull) {
			return fmt.Errorf("%w: %w", stream.ErrRefused, &diskError{dir: dir})
		}
		return fmt.Errorf("%w; the disk that holds %s is full", err, dir)
	}
	if errors.Is(err, stream.ErrStorageFull) {
		return fmt.Errorf("%w; the embedded broker keeps to three quarters of the room on the disk that holds %s", err, dir)
	}
	return err
}

func (e *Embedded) watchDisk() {
	restarts := stream.NewBackoff(diskCheckEvery, longestRestartPause)
	for pause := diskCheckEvery; stream.Sleep(e.life, pause) == nil; {
		restarted := false
		guarded(e.log, "watch the disk", func() { restarted = e.restartIfThatHelps() })
		if restarted {
			pause = restarts.Next()
			continue
		}
		pause = diskCheckEvery
		if e.trouble.Load() == nil {
			restarts.Reset()
		}
	}
}

func (e *Embedded) restartIfThatHelps() (tried bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	free, err := freeSpace(e.dir)
	if err != nil || free < leastRoom || e.life.Err() != nil {
		return false
	}
	// The server's own rule is three quarters of the room. The limit never falls, so that what was stored still fits.
	before := e.storage()
	limit := max(before.Limit, e.options.JetStreamMaxStore, (free+before.Used)/4*3)
	atLimit := before.Used > before.Limit-leastRoom/8
	if e.trouble.Load() == nil && (!atLimit || limit < before.Used+leastRoom) {
		return false
	}
	if err := tryWriting(e.dir); err != nil {
		return false
	}

	e.log.Warn("the disk has room again; restarting the embedded broker", "data_dir", e.dir)
	if stats, err := e.server.Load().Jsz(nil); err == nil {
		limit = max(limit, int64(stats.ReservedStore)) // or streams with a size limit would not open
	}
	e.shutDown()
	e.trouble.Store(nil)
	e.options.JetStreamMaxStore = limit
	if err := e.run(); err != nil {
		e.log.Error("the embedded broker did not start again", "error", err)
		e.trouble.Store(&diskError{e.dir, err})
	}
	return true
}

// tryWriting finds what free space does not show, such as a quota or a disk that has become read-only.
func tryWriting(dir string) error {
	path := filepath.Join(dir, "wasmark.probe")
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, leastRoom/8))
	return errors.Join(err, file.Sync(), file.Close(), os.Remove(path))
}

// storage returns the server's own figures, which are zero while it is down.
func (e *Embedded) storage() stream.Usage {
	stats, err := e.server.Load().Jsz(nil)
	if err != nil {
		return stream.Usage{}
	}
	return stream.Usage{Used: int64(stats.Store), Limit: stats.Config.MaxStore}
}

// usage lowers the server's limit to what the disk can still take.
func (e *Embedded) usage() (stream.Usage, error) {
	usage := e.storage()
	if usage.Limit == 0 {
		return usage, errDisconnected
	}
	if free, err := freeSpace(e.dir); err == nil {
		usage.Limit = max(min(usage.Limit, usage.Used+free), 1)
	}
	return usage, nil
}
