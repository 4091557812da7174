package chaos

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const fullDisks = "full disks with commits before and after"

// diskTrials fills a disk while input flows, and frees it once a write has failed. Start sets up a broker that stores
// on the disk, and returns its URL and what an operator does once there is room again.
func diskTrials(t *testing.T, start func(tr *trial, dir string) (url string, repair func())) {
	if !harness.Isolate(t) {
		return
	}
	trials(t, plan{12 * time.Second, hits{fullDisks: 1}}, plan{40 * time.Second, hits{fullDisks: 4}}, func(tr *trial) {
		disk := harness.NewDisk(tr)
		url, repair := start(tr, filepath.Join(disk.Dir, "data"))
		tr.begin(url, 1)
		tr.flow()
		for i := 0; tr.going() && (i == 0 || *long); i++ {
			tr.awaitCommits()
			tr.loiter(400 * time.Millisecond)
			tr.during(func() error {
				disk.Fill()
				return tr.inputIsRefused()
			})
			disk.Fill() // in case the input ended first
			tr.loiter(3 * time.Second)
			disk.Free()
			repair()
			tr.awaitCommits()
			tr.hit(fullDisks)
		}
		tr.judge()
	})
}

// inputIsRefused sends one more record, which every pipeline rejects, and returns nil unless the broker stores it.
func (tr *trial) inputIsRefused() error {
	ctx, cancel := context.WithTimeout(tr.Context(), 5*time.Second)
	defer cancel()
	if _, err := tr.client.JS.Publish(ctx, "in", []byte("is there room?")); err == nil {
		return errors.New("the broker still stores input")
	}
	return nil
}

func TestFullDiskUnderTheEmbeddedBroker(t *testing.T) {
	diskTrials(t, func(tr *trial, dir string) (string, func()) {
		return tr.addHost("a", "--data-dir", dir).NATS, func() {}
	})
}

// A nats-server stores nothing more after a failed write until it is restarted. The hosts need no restart.
func TestFullDiskUnderAnOutsideServer(t *testing.T) {
	skipUnlessLong(t)
	diskTrials(t, func(tr *trial, dir string) (string, func()) {
		server := harness.NATS(tr, fmt.Sprintf("jetstream {store_dir: %q}", dir))
		tr.addHost("a", "--nats", server.URL())
		tr.addHost("b", "--nats", server.URL())
		return server.URL(), server.Restart
	})
}
