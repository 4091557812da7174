package statedisk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/wasmark/wasmark/host/internal/core/window"
)

var _ window.Disk = (*Disk)(nil)

var quiet = slog.New(slog.DiscardHandler)

// testStore is a Store whose disk fails on request.
type testStore struct {
	*Store
	t       testing.TB
	folder  string
	failing atomic.Pointer[[]errorfs.OpKind]
	cause   atomic.Pointer[error] // why a disk is waiting
}

func newTestStore(t testing.TB) *testStore {
	s := &testStore{t: t, folder: filepath.Join(t.TempDir(), "state")}
	s.Store = NewStore([]string{s.folder}, quiet)
	s.fail()
	s.cause.Store(new(error))
	s.fs = errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if slices.Contains(*s.failing.Load(), op.Kind) {
			return errorfs.ErrInjected
		}
		return nil
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *testStore) fail(kinds ...errorfs.OpKind) { s.failing.Store(&kinds) }

func (s *testStore) disk() *Disk { return s.diskUntil(s.t.Context()) }

func (s *testStore) diskUntil(ctx context.Context) *Disk {
	return s.NewDisk(ctx, func(cause error) error {
		s.cause.Store(&cause)
		return nil
	})
}

func (s *testStore) awaitWaiting() error {
	s.t.Helper()
	await(s.t, "a disk to wait", func() bool { return *s.cause.Load() != nil })
	return *s.cause.Load()
}

func (s *testStore) files(pattern string) []string {
	found, err := filepath.Glob(filepath.Join(s.folder, pattern))
	must(s.t, err)
	return found
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// manyRows are more than the memtables take, so writing them has to wait for a flush.
const (
	rowBytes = 16 << 10
	manyRows = 3 * memtableBytes / rowBytes
)

func rowKey(n int) []byte   { return fmt.Appendf(nil, "%06d", n) }
func rowValue(n int) []byte { return bytes.Repeat(rowKey(n), rowBytes/6) }

func writeRows(d *Disk, rows int) error {
	for n := range rows {
		if err := d.Set(rowKey(n), rowValue(n)); err != nil {
			return err
		}
	}
	return nil
}

func checkRows(d *Disk, rows int) error {
	for n := range rows {
		value, err := d.Get(rowKey(n))
		if err != nil {
			return err
		}
		if !bytes.Equal(value, rowValue(n)) {
			return fmt.Errorf("row %d is %.20q", n, value)
		}
	}
	return nil
}

func inBackground(do func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- do() }()
	return done
}

// There are enough keys and writes for filters to be rebuilt in several steps, and for memtables to be flushed.
func TestDisksAgreeWithMaps(t *testing.T) {
	s := newTestStore(t)
	random := rand.New(rand.NewPCG(1, 2))
	disks, models := []*Disk{s.disk(), s.disk()}, []map[string]string{{}, {}}
	key := func(n int) []byte { return bytes.TrimRight([]byte{byte(n >> 7), byte(n << 1)}, "\x00") }
	for step := range 150_000 {
		which, n := random.IntN(2), random.IntN(1<<15)
		d, model := disks[which], models[which]
		from, to := key(n), key(n+random.IntN(400)-10)
		outside := func(k string) bool { return k < string(from) || k >= string(to) }
		switch roll := random.IntN(1000); {
		case roll < 500:
			model[string(from)] = fmt.Sprint(step, strings.Repeat(" ", random.IntN(400)))
			must(t, d.Set(from, []byte(model[string(from)])))
		case roll < 600:
			delete(model, string(from))
			must(t, d.Delete(from))
		case roll == 600:
			maps.DeleteFunc(model, func(k, _ string) bool { return !outside(k) })
			must(t, d.DeleteRange(from, to))
		case roll == 601:
			want := slices.Sorted(slices.Values(slices.DeleteFunc(slices.Collect(maps.Keys(model)), outside)))
			most := 1 + random.IntN(100)
			var got []string
			must(t, d.Scan(from, to, func(k, value []byte) bool {
				if string(value) != model[string(k)] {
					t.Errorf("step %d: the scan gives %q for %q, want %q", step, value, k, model[string(k)])
				}
				got = append(got, string(k))
				return len(got) < most
			}))
			if want = want[:min(len(want), most)]; !slices.Equal(got, want) {
				t.Fatalf("step %d: the scan gives %q, want %q", step, got, want)
			}
		}
		if random.IntN(4) > 0 {
			from = key(random.IntN(1 << 15))
		}
		if value, err := d.Get(from); err != nil || string(value) != model[string(from)] {
			t.Fatalf("step %d: got %q, %v for %q, want %q", step, value, err, from, model[string(from)])
		}
	}
	if len(s.files("*/*.sst")) == 0 || len(disks[0].known.words) == minFilterWords {
		t.Error("the test no longer reaches a table and a rebuilt filter")
	}
}

func TestFilterFollowsTheNumberOfRows(t *testing.T) {
	d := newTestStore(t).disk()
	settle := func() {
		for d.known.keys > d.known.rebuildAt {
			_, err := d.Get(nil)
			must(t, err)
		}
	}
	const rows = 50_000
	for n := range rows {
		must(t, d.Set(rowKey(n), []byte("v")))
	}
	settle()
	passed := 0
	for n := range rows {
		if d.known.mayHave(hashOf(rowKey(rows + n))) {
			passed++
		}
	}
	if passed > rows/50 {
		t.Errorf("%d of %d absent keys pass the filter", passed, rows)
	}
	must(t, d.DeleteRange(rowKey(1), rowKey(rows)))
	for d.known.keys <= d.known.rebuildAt {
		must(t, d.Set(rowKey(1), []byte("v")))
	}
	settle()
	if value, _ := d.Get(rowKey(0)); len(d.known.words) != minFilterWords || value == nil {
		t.Errorf("for two rows the filter has %d words, and the first row is %q", len(d.known.words), value)
	}
}

func TestDatabaseExistsOnlyWhileItHasRows(t *testing.T) {
	s := newTestStore(t)
	first, second := s.disk(), s.disk()
	_, err := first.Get(rowKey(0))
	must(t, errors.Join(err, first.Delete(rowKey(0)), first.DeleteRange(nil, rowKey(0)), first.Scan(nil, rowKey(0), nil)))
	if _, err := os.Stat(s.folder); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("before the first write, the folder gives %v", err)
	}
	must(t, errors.Join(writeRows(second, 10), writeRows(first, manyRows)))
	first.Close()
	await(t, "the first disk's space to be free", func() bool {
		var size int64
		for _, name := range s.files("*/*.sst") {
			if info, err := os.Stat(name); err == nil {
				size += info.Size()
			}
		}
		return size < memtableBytes/4
	})
	must(t, checkRows(second, 10))
	second.Close()
	await(t, "the database to be removed", func() bool { return len(s.files("*")) == 0 })
}

func TestOnlyLeftoversAreRemoved(t *testing.T) {
	s := newTestStore(t)
	running := s.disk()
	must(t, writeRows(running, manyRows))
	const killed, shared, unlocked = folderPrefix + "AAAAAAAAAAAAAAAA/", folderPrefix + "BBBBBBBBBBBBBBBB/", folderPrefix + "CCCCCCCCCCCCCCCC/"
	stays := map[string]bool{
		killed + "lock": false, killed + "000004.sst": false, shared + "lock": false, shared + "000004.sst": false,
		shared + "notes.txt": true, unlocked + "000004.sst": true, "lock": true, "000004.sst": true,
		"rocksdb/lock": true, "rocksdb/000004.sst": true, folderPrefix + "backup/lock": true, folderPrefix + "backup/000004.sst": true,
	}
	for name := range stays {
		path := filepath.Join(s.folder, name)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)))
	}
	// Not every system lets everyone make a link, and the test holds without it.
	_ = os.Symlink("rocksdb", filepath.Join(s.folder, folderPrefix+"DDDDDDDDDDDDDDDD"))

	other := NewStore([]string{s.folder}, quiet)
	must(t, writeRows(other.NewDisk(t.Context(), nil), 1))
	other.Close()
	stays[killed] = false
	for name, want := range stays {
		if _, err := os.Stat(filepath.Join(s.folder, name)); (err == nil) != want {
			t.Errorf("%s: got %v, want it to stay: %v", name, err, want)
		}
	}
	must(t, checkRows(running, manyRows))
}

func TestWritesWaitForAFailingDisk(t *testing.T) {
	for name, kind := range map[string]errorfs.OpKind{"create": errorfs.OpCreate, "write": errorfs.OpFileWrite} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newTestStore(t)
			d, reader := s.disk(), s.disk()
			must(t, errors.Join(writeRows(reader, 10), checkRows(reader, 10)))
			s.fail(kind)
			done := inBackground(func() error { return writeRows(d, manyRows) })
			if cause := s.awaitWaiting(); cause.Error() != s.folder+": injected error" {
				t.Errorf("it waits because of %q", cause)
			}
			must(t, checkRows(reader, 10))
			s.fail()
			must(t, errors.Join(<-done, *s.cause.Load(), checkRows(d, manyRows)))
		})
	}
}

func TestWritesWaitForAFolder(t *testing.T) {
	s := newTestStore(t)
	must(t, os.WriteFile(s.folder, nil, 0o600))
	d := s.disk()
	done := inBackground(func() error { return writeRows(d, 1) })
	if cause := s.awaitWaiting(); !strings.HasPrefix(cause.Error(), s.folder+": ") {
		t.Errorf("it waits because of %q", cause)
	}
	must(t, os.Remove(s.folder))
	must(t, errors.Join(<-done, *s.cause.Load(), checkRows(d, 1)))
}

func TestSecondFolderStandsInForTheFirst(t *testing.T) {
	s := newTestStore(t)
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	s.parents = []string{file, s.folder}
	must(t, writeRows(s.disk(), 1))
	if len(s.files("*/lock")) != 1 {
		t.Error("the second folder is not in use")
	}
}

func TestRunThatEndsOnAFullDiskGivesItsSpaceBack(t *testing.T) {
	s := newTestStore(t)
	ctx, cancel := context.WithCancel(t.Context())
	ending, other := s.diskUntil(ctx), s.disk()
	must(t, errors.Join(writeRows(other, 10), writeRows(ending, manyRows)))
	s.fail(errorfs.OpFileWrite)
	done := inBackground(func() error { return writeRows(ending, manyRows) })
	_ = s.awaitWaiting()
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("the write gives %v", err)
	}
	ending.Close()
	await(t, "the database to be removed", func() bool { return len(s.files("*")) == 0 })
	if err := checkRows(other, 10); !errors.Is(err, ErrLost) {
		t.Errorf("the other disk gives %v", err)
	}
}

func TestBrokenDatabaseIsReplaced(t *testing.T) {
	eachTable := func(s *testStore, do func(name string) error) {
		for _, name := range s.files("*/*.sst") {
			must(s.t, do(name))
		}
	}
	for name, harm := range map[string]func(*testStore){
		"failing reads":  func(s *testStore) { s.fail(errorfs.OpFileReadAt) },
		"removed folder": func(s *testStore) { _ = os.RemoveAll(s.folder) }, // a flush may be adding a file
		"emptied tables": func(s *testStore) { eachTable(s, func(name string) error { return os.Truncate(name, 0) }) },
		"changed tables": func(s *testStore) {
			eachTable(s, func(name string) error {
				data, err := os.ReadFile(name)
				return errors.Join(err, os.WriteFile(name, bytes.ReplaceAll(data, []byte("00100"), []byte("00200")), 0o600))
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestStore(t)
			d := s.disk()
			must(t, writeRows(d, manyRows))
			harm(s)
			err := checkRows(d, manyRows)
			if err == nil {
				err = writeRows(d, manyRows)
			}
			if !errors.Is(err, ErrLost) {
				t.Fatalf("got %v", err)
			}
			s.fail()
			next := s.disk()
			must(t, writeRows(next, 10))
			d.Close()
			must(t, checkRows(next, 10))
		})
	}
}
