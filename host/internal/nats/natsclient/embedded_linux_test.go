package natsclient_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
)

const smallDiskBytes = 32 << 20

func smallDisk(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	switch err := unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", smallDiskBytes)); {
	case errors.Is(err, os.ErrPermission):
		t.Skipf("mounting a small disk needs root: %v", err)
	case err != nil:
		t.Fatalf("mount a small disk: %v", err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

// occupy takes so many bytes of a disk, or all that it has left, until free is called.
func occupy(t *testing.T, dir string, bytes int) (free func()) {
	t.Helper()
	path := filepath.Join(dir, "ballast")
	if err := os.WriteFile(path, make([]byte, bytes), 0o600); err != nil && !errors.Is(err, unix.ENOSPC) {
		t.Fatal(err)
	}
	return func() {
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
	}
}

// storeUntilRefused returns how many messages were acknowledged, and the refusal.
func storeUntilRefused(t *testing.T, c *natsclient.Conn) (stored uint64, err error) {
	t.Helper()
	pollUntil(t, "a write is refused for want of storage", func() bool {
		_, err = c.Publish(t.Context(), "S", jetstream.Message{Subject: "s.a", Data: make([]byte, 500_000)})
		if err == nil {
			stored++
		}
		return errors.Is(err, jetstream.ErrStorageFull)
	})
	return stored, err
}

func awaitWrite(t *testing.T, c *natsclient.Conn) (seq uint64) {
	t.Helper()
	pollUntil(t, "a batch is stored", func() bool {
		seq, _ = c.PublishAtomic(t.Context(), "S", []jetstream.Message{{Subject: "s.a"}, marker(0)})
		return seq > 0
	})
	return seq
}

func TestEmbeddedGoesOnWhenAFullDiskHasRoomAgain(t *testing.T) {
	t.Run("no size limit", func(t *testing.T) { fillAndFreeTheDisk(t, 0) })
	t.Run("a size limit that fits once", func(t *testing.T) { fillAndFreeTheDisk(t, smallDiskBytes/2) })
}

func fillAndFreeTheDisk(t *testing.T, maxBytes int64) {
	dir, ctx := smallDisk(t), t.Context()
	c, _ := mustOpen(t, "--data-dir="+dir)
	sure(c.JS.CreateStream(ctx, natsjs.StreamConfig{Name: "S", Subjects: []string{"s.>"}, AllowAtomicPublish: true, AllowRollup: true,
		MaxBytes: maxBytes}))
	sure(c.Publish(ctx, "S", jetstream.Message{Subject: "s.a"}))
	if usage := sure(c.Usage(ctx, "S")); usage.Used == 0 || usage.Limit > smallDiskBytes/4*3 || usage.Limit < smallDiskBytes/2 {
		t.Errorf("the usage is %+v", usage)
	}
	created := sure(c.Info(ctx, "S")).Created
	consumer := sure(c.Consume(ctx, "S", []string{"s.silent"}, 1))
	defer consumer.Close()

	free := occupy(t, dir, smallDiskBytes)
	stored, writeErr := storeUntilRefused(t, c)
	_, readErr := consumer.Read(ctx)
	for _, err := range []error{writeErr, readErr} {
		if err == nil || !strings.Contains(err.Error(), "the disk that holds "+dir+" is full") {
			t.Errorf("the disk is not named: %v", err)
		}
	}

	free()
	if seq, info := awaitWrite(t, c), sure(c.Info(ctx, "S")); seq != 1+stored+2 || info.Msgs != seq || info.Created != created {
		t.Errorf("after %d acknowledged messages, the batch ends at %d in %+v", 1+stored, seq, info)
	}
	if usage, held := sure(c.Usage(ctx, "S")), sure(c.Info(ctx, "S")).Bytes; usage.Used != int64(held) {
		t.Errorf("the usage is %+v, with %d bytes held", usage, held)
	}
	if maxBytes == 0 && c.NC.Stats().Reconnects > 0 {
		t.Error("clients lost their connections")
	}
}

func TestEmbeddedUsesRoomThatWasMadeAfterItsStart(t *testing.T) {
	dir := smallDisk(t)
	free := occupy(t, dir, smallDiskBytes-4<<20)
	c, _ := mustOpen(t, "--data-dir="+dir)
	mustCreate(t, c, jetstream.Config{Name: "S", Subjects: []string{"s.>"}, Atomic: true})
	if _, err := storeUntilRefused(t, c); !strings.Contains(err.Error(), dir) {
		t.Errorf("the disk is not named: %v", err)
	}
	free()
	awaitWrite(t, c)
}
