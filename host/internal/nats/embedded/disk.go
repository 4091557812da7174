package embedded

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/retry"
)

// After one failed write, nats-server refuses all further writes to that stream
// until it opens the stream again. And it sets its storage limit once, from the
// space that is free when it starts. So the host watches the disk, and reopens
// the streams or restarts the server when that would let it store again.

const (
	diskCheckEvery = time.Second
	// minFreeBytes is the free space below which a disk counts as full. A server
	// that starts with none cannot open its streams, which then seem to be gone.
	minFreeBytes = 8 << 20
	// longestRepairPause spaces out repairs while writes fail although the disk seems healthy.
	longestRepairPause = time.Minute
)

// diskError says that the embedded broker cannot store anything at present.
type diskError struct {
	dir   string
	cause error // nil if the disk is full
}

func (e *diskError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("the disk that holds %s is full, and the embedded broker needs %d MiB free there", e.dir, minFreeBytes>>20)
	}
	return fmt.Sprintf("the embedded broker cannot write to the disk that holds %s: %v", e.dir, e.cause)
}

func (e *diskError) Is(target error) bool {
	return target == jetstream.ErrStorageFull && e.cause == nil
}

// writeFailed is called when the server logs that a stream takes no more writes.
func (e *Server) writeFailed(cause error) {
	if isDiskFull(cause) {
		cause = nil
	}
	e.failure.CompareAndSwap(nil, &diskError{e.dir, cause})
}

// Failure says why the server cannot store anything at present. It is nil if the server can.
func (e *Server) Failure() error {
	if failure := e.failure.Load(); failure != nil {
		return failure
	}
	return nil
}

// CheckDisk returns an error if the disk that holds the data folder is full.
func (e *Server) CheckDisk() error {
	if free, err := freeSpace(e.dir); err == nil && free < minFreeBytes {
		return &diskError{dir: e.dir}
	}
	return nil
}

// Dir returns the data folder.
func (e *Server) Dir() string { return e.dir }

func (e *Server) watchDisk() {
	repairs := retry.NewBackoff(diskCheckEvery, longestRepairPause)
	for pause := diskCheckEvery; retry.Sleep(e.ctx, pause) == nil; {
		tried := false
		if err := fatal.Guard(func() error { tried = e.repairIfNeeded(); return nil }); err != nil {
			e.log.Error("a background task failed; please report it", "task", "watch the disk", "error", err)
		}
		if tried {
			pause = repairs.Next()
			continue
		}
		pause = diskCheckEvery
		if e.failure.Load() == nil {
			repairs.Reset()
		}
	}
}

func (e *Server) repairIfNeeded() (tried bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	free, err := freeSpace(e.dir)
	if err != nil || free < minFreeBytes || e.ctx.Err() != nil {
		return false
	}
	// The server's own rule is three quarters of the available space. The limit never falls, so that stored data still fits.
	before := e.stats()
	used := int64(before.Store)
	limit := max(before.Config.MaxStore, e.options.JetStreamMaxStore, (free+used)/4*3)
	outgrown := used > before.Config.MaxStore-minFreeBytes/8 && limit >= used+minFreeBytes
	running := e.server.Load().JetStreamEnabled() // it turns JetStream off after some failures
	if running && !outgrown && e.failure.Load() == nil || tryWriting(e.dir) != nil {
		return false
	}

	// Reopen the streams in place only if none has a size limit, because the server would reserve its space twice. Otherwise restart.
	if running && !outgrown && before.ReservedStore+before.ReservedMemory == 0 {
		e.log.Warn("the disk can be written again; reopening the embedded broker's streams", "data_dir", e.dir)
		err = e.reopenStreams()
		if err == nil && e.stats().Streams >= before.Streams || e.ctx.Err() != nil {
			return true
		}
		e.log.Error("not every stream was reopened", "error", err)
	}
	e.log.Warn("the disk has room; restarting the embedded broker", "data_dir", e.dir)
	if err := e.restart(limit); err != nil {
		e.log.Error("the embedded broker did not start again", "error", err)
		e.failure.Store(&diskError{e.dir, err})
	}
	return true
}

// reopenStreams closes every stream and recovers it from its files. Clients stay connected.
// It turns JetStream off and on for the account only. After doing so for the whole server, each request would be answered twice.
func (e *Server) reopenStreams() error {
	account := e.server.Load().GlobalAccount()
	// A stream that is not yet recovered would be reported as missing, so API requests are sent to a dead subject meanwhile.
	const requests = natsjs.DefaultAPIPrefix + ">"
	if err := account.AddMapping(requests, "_wasmark.reopening.>"); err != nil {
		return err
	}
	defer account.RemoveMapping(requests)
	for pauses := retry.NewBackoff(10*time.Millisecond, time.Second); ; {
		if err := pauses.Wait(e.ctx); err != nil {
			return err
		}
		if e.stats().API.Inflight == 0 {
			break
		}
	}
	if err := account.DisableJetStream(); err != nil {
		return err
	}
	e.failure.Store(nil)
	return account.EnableJetStream(nil, nil)
}

// restart replaces the server with one that has a storage limit. Clients have to connect again.
func (e *Server) restart(limit int64) error {
	e.options.JetStreamMaxStore = max(limit, int64(e.stats().ReservedStore)) // or streams with a size limit would not open
	e.shutDown()
	e.failure.Store(nil)
	return e.run()
}

// tryWriting finds what free space does not show, such as a quota or a disk that has become read-only.
func tryWriting(dir string) error {
	path := filepath.Join(dir, "wasmark.probe")
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, minFreeBytes/8))
	return errors.Join(err, file.Sync(), file.Close(), os.Remove(path))
}

// stats returns the server's own figures, which are zero while it is down.
func (e *Server) stats() *server.JSInfo {
	stats, err := e.server.Load().Jsz(nil)
	if err != nil {
		return &server.JSInfo{}
	}
	return stats
}

// Storage returns the bytes that the streams hold, and the server's own limit. Both are zero while it is down.
func (e *Server) Storage() jetstream.Usage {
	stats := e.stats()
	return jetstream.Usage{Used: int64(stats.Store), Limit: stats.Config.MaxStore}
}

// Usage is like Storage, but lowers the limit to what the disk can still take.
func (e *Server) Usage() jetstream.Usage {
	usage := e.Storage()
	if free, err := freeSpace(e.dir); err == nil && usage.Limit > 0 {
		usage.Limit = max(min(usage.Limit, usage.Used+free), 1)
	}
	return usage
}
