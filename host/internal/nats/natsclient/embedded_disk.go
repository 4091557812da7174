package natsclient

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
)

// After one failed write, nats-server refuses all further writes to that stream
// until it opens the stream again. And it sets its storage limit once, from the
// space that is free when it starts. So the host watches the disk, and reopens
// the streams or restarts the server when that would let it store again.

const (
	diskCheckEvery = time.Second
	// leastRoom is the free space below which a disk counts as full. A server
	// that starts with none cannot open its streams, which then seem to be gone.
	leastRoom = 8 << 20
	// longestRepairPause spaces out repairs while writes fail although the disk seems well.
	longestRepairPause = time.Minute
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

func (e *diskError) Is(target error) bool {
	return target == jetstream.ErrStorageFull && e.cause == nil
}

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
		if hasCode(err, codeBatchIncomplete) || errors.Is(err, jetstream.ErrStorageFull) {
			return fmt.Errorf("%w: %w", jetstream.ErrRefused, &diskError{dir: dir})
		}
		return fmt.Errorf("%w; the disk that holds %s is full", err, dir)
	}
	if errors.Is(err, jetstream.ErrStorageFull) {
		return fmt.Errorf("%w; the embedded broker keeps to three quarters of the room on the disk that holds %s", err, dir)
	}
	return err
}

func (e *Embedded) watchDisk() {
	repairs := retry.NewBackoff(diskCheckEvery, longestRepairPause)
	for pause := diskCheckEvery; retry.Sleep(e.life, pause) == nil; {
		tried := false
		guarded(e.log, "watch the disk", func() { tried = e.repairIfThatHelps() })
		if tried {
			pause = repairs.Next()
			continue
		}
		pause = diskCheckEvery
		if e.trouble.Load() == nil {
			repairs.Reset()
		}
	}
}

func (e *Embedded) repairIfThatHelps() (tried bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	free, err := freeSpace(e.dir)
	if err != nil || free < leastRoom || e.life.Err() != nil {
		return false
	}
	// The server's own rule is three quarters of the room. The limit never falls, so that what was stored still fits.
	before := e.stats()
	used := int64(before.Store)
	limit := max(before.Config.MaxStore, e.options.JetStreamMaxStore, (free+used)/4*3)
	outgrown := used > before.Config.MaxStore-leastRoom/8 && limit >= used+leastRoom
	running := e.server.Load().JetStreamEnabled() // it turns JetStream off after some failures
	if running && !outgrown && e.trouble.Load() == nil || tryWriting(e.dir) != nil {
		return false
	}

	// The server would reserve room a second time for a reopened stream that has a size limit.
	if running && !outgrown && before.ReservedStore+before.ReservedMemory == 0 {
		e.log.Warn("the disk can be written again; reopening the embedded broker's streams", "data_dir", e.dir)
		err = e.reopenStreams()
		if err == nil && e.stats().Streams >= before.Streams || e.life.Err() != nil {
			return true
		}
		e.log.Error("not every stream was reopened", "error", err)
	}
	e.log.Warn("the disk has room; restarting the embedded broker", "data_dir", e.dir)
	if err := e.restart(limit); err != nil {
		e.log.Error("the embedded broker did not start again", "error", err)
		e.trouble.Store(&diskError{e.dir, err})
	}
	return true
}

// reopenStreams closes every stream and recovers it from its files. Clients stay connected.
// It turns JetStream off and on for the account: a server that does so for itself answers each request twice afterwards.
func (e *Embedded) reopenStreams() error {
	account := e.server.Load().GlobalAccount()
	// A stream that is yet to be recovered would be reported as missing, so meanwhile requests go to nobody.
	const requests = natsjs.DefaultAPIPrefix + ">"
	if err := account.AddMapping(requests, "_wasmark.reopening.>"); err != nil {
		return err
	}
	defer account.RemoveMapping(requests)
	for pauses := retry.NewBackoff(10*time.Millisecond, time.Second); ; {
		if err := pauses.Wait(e.life); err != nil {
			return err
		}
		if e.stats().API.Inflight == 0 {
			break
		}
	}
	if err := account.DisableJetStream(); err != nil {
		return err
	}
	e.trouble.Store(nil)
	return account.EnableJetStream(nil, nil)
}

// restart replaces the server with one that has a storage limit. Clients have to connect again.
func (e *Embedded) restart(limit int64) error {
	e.options.JetStreamMaxStore = max(limit, int64(e.stats().ReservedStore)) // or streams with a size limit would not open
	e.shutDown()
	e.trouble.Store(nil)
	return e.run()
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

// stats returns the server's own figures, which are zero while it is down.
func (e *Embedded) stats() *server.JSInfo {
	stats, err := e.server.Load().Jsz(nil)
	if err != nil {
		return &server.JSInfo{}
	}
	return stats
}

func (e *Embedded) storage() jetstream.Usage {
	stats := e.stats()
	return jetstream.Usage{Used: int64(stats.Store), Limit: stats.Config.MaxStore}
}

// usage lowers the server's limit to what the disk can still take.
func (e *Embedded) usage() (jetstream.Usage, error) {
	usage := e.storage()
	if usage.Limit == 0 {
		return usage, errDisconnected
	}
	if free, err := freeSpace(e.dir); err == nil {
		usage.Limit = max(min(usage.Limit, usage.Used+free), 1)
	}
	return usage, nil
}
