package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// A rig is a server with stream IN, and one host that can come and go.
type rig struct {
	*harness.Client
	t      *testing.T
	server *harness.Server
	host   *harness.Host
}

// newRig makes stream IN with the limits of source. It starts no host.
func newRig(t *testing.T, source jetstream.StreamConfig) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{t: t, server: harness.NATS(t)}
	r.Client = harness.Connect(t, r.server.URL())
	source.Name, source.Subjects = "IN", []string{"in.>"}
	r.CreateStream(source)
	return r
}

// serve starts the host. Unless args say otherwise, time alone brings no checkpoint.
func (r *rig) serve(args ...string) {
	r.t.Helper()
	r.host = harness.Serve(r.t, append([]string{"--nats", r.server.URL(), "--lease", "3s", "--checkpoint-interval", "1h"}, args...)...)
}

// send publishes an event for each time, in seconds.
func (r *rig) send(seconds ...int) {
	r.t.Helper()
	r.Publish("in.a", eventsAt(seconds...)...)
}

func (r *rig) want(windows ...string) {
	r.t.Helper()
	wantWindows(r.t, r.Client, windows...)
}

// edit changes a stream's configuration.
func (r *rig) edit(stream string, change func(*jetstream.StreamConfig)) {
	r.t.Helper()
	config := r.Info(stream).Config
	change(&config)
	_, err := r.JS.UpdateStream(r.t.Context(), config)
	harness.Must(r.t, "edit stream "+stream, err)
}

func (r *rig) purge(stream string) {
	r.t.Helper()
	s, err := r.JS.Stream(r.t.Context(), stream)
	harness.Must(r.t, "find stream "+stream, err)
	harness.Must(r.t, "purge stream "+stream, s.Purge(r.t.Context()))
}

// exactSink is a stream OUT that exactly-once commits can use as it is.
func exactSink() jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out.>", "_wasmark.OUT.>"}, AllowAtomicPublish: true, AllowRollup: true}
}

// variant returns a copy of a pipeline file with each old text, in pairs of old and new, replaced.
func variant(t *testing.T, file string, pairs ...string) string {
	t.Helper()
	text := readText(t, file)
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("%s has no %q", file, pair[0])
		}
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	return harness.File(t, "variant.yaml", text)
}

// storedState is a pipeline's record in the control stream.
type storedState struct {
	Host        string
	Checkpoints []struct { // newest first
		Name string
		Cut  struct{ Cursors []struct{ Seq, Count uint64 } }
	}
}

const stateSubjects = "_wasmark.WASMARK_CONTROL.state."

func (r *rig) state() (s storedState) {
	r.t.Helper()
	stored := r.Await("WASMARK_CONTROL", stateSubjects+"count", 1)
	harness.Must(r.t, "read the state", json.Unmarshal([]byte(stored[len(stored)-1].Data), &s))
	return s
}

// awaitCheckpoints waits until both checkpoints stand at a sequence of the source.
func (r *rig) awaitCheckpoints(seq uint64) {
	r.t.Helper()
	harness.Eventually(r.t, func() error {
		if kept := r.state().Checkpoints; len(kept) != 2 || kept[1].Cut.Cursors[0].Seq != seq {
			return fmt.Errorf("the checkpoints are %+v, want both at %d", kept, seq)
		}
		return nil
	})
}

// damage flips a bit in a checkpoint; 0 is the newest.
func (r *rig) damage(index int) {
	r.t.Helper()
	chunk := r.Await("WASMARK_OBJECTS", "_wasmark.WASMARK_OBJECTS."+r.state().Checkpoints[index].Name+".0", 1)[0]
	data := []byte(chunk.Data)
	data[len(data)/2] ^= 1
	r.Publish(chunk.Subject, string(data))
}

// tens returns what countJob gives for n windows in a row of as many events each.
func tens(n, events int) (windows []string) {
	for i := range n {
		windows = append(windows, fmt.Sprintf("[%d,%d)=%d", 10*i, 10*i+10, events))
	}
	return windows
}

func TestRestartDoesNotForgetTheWatermark(t *testing.T) {
	t.Parallel()
	for _, from := range []string{"the input", "a checkpoint"} {
		t.Run("from "+from, func(t *testing.T) {
			r := newRig(t, jetstream.StreamConfig{})
			r.serve(variant(t, countJob(t, "late: {subject: out.late}"), "tumbling, size: 10s", "sliding, size: 20s, slide: 10s"))
			r.send(5, 15, 21)
			r.want("[-10,10)=1", "[0,20)=2")
			again := "3"
			if from == "a checkpoint" {
				r.host.Stop()
				again = "0"
			}
			r.host.Restart()
			r.host.Await("pipeline started", "to_recover", again)
			r.send(6, 41)
			r.want("[-10,10)=1", "[0,20)=2", "[10,30)=2", "[20,40)=1")
			if late := r.Read("OUT", "out.late"); len(late) != 1 || late[0].Data != eventsAt(6)[0] {
				t.Errorf("the late records are %+v", late)
			}
		})
	}
}

func TestNoDuplicateAfterTheDedupeWindow(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	sink := exactSink()
	sink.Duplicates = time.Second
	r.CreateStream(sink)
	r.serve(countJob(t))
	r.send(1, 11)
	r.want("[0,10)=1")
	r.host.Kill()

	// The sink takes an id a second time only when it has forgotten all before it.
	harness.Eventually(t, func() error {
		_, err := r.JS.Publish(t.Context(), "out.probe", nil, jetstream.WithMsgID("probe"))
		if err == nil && len(r.Read("OUT", "out.probe")) < 2 {
			err = errors.New("the duplicate window has not passed")
		}
		return err
	})
	r.host.Restart()
	r.host.Await("pipeline started", "to_recover", "2")
	r.send(21)
	r.want(tens(2, 1)...)
}

func TestHostWithAnEmptyDiskResumesFromTheBroker(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	plugin := harness.File(t, "own.wasm", readText(t, filepath.Join(harness.Root(t), "plugins", "stats.wasm")))
	file := variant(t, countJob(t), "builtin:stats", plugin)
	r.serve(file)
	r.send(1, 11, 12)
	r.want("[0,10)=1")
	r.host.Stop()
	r.purge("IN")
	harness.Must(t, "remove the files", errors.Join(os.Remove(plugin), os.Remove(file)))

	harness.NewHost(t, []string{"WASMARK_CACHE_DIR=" + t.TempDir()}, "--nats", r.server.URL()).Restart()
	r.send(13, 21)
	r.want("[0,10)=1", "[10,20)=3")
}

func TestDamagedCheckpointFallsBackAndOldOnesAreRemoved(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.send(0)
	r.serve(countJob(t))
	for i := 1; i <= 4; i++ {
		if i > 1 {
			r.host.Restart()
		}
		r.send(10 * i)
		r.want(tens(i, 1)...)
		r.host.Stop()
	}
	if kept := r.Read("WASMARK_OBJECTS", "_wasmark.WASMARK_OBJECTS.checkpoint.>"); len(kept) != 2 {
		t.Errorf("%d checkpoints are stored, want 2", len(kept))
	}

	r.damage(0)
	r.host.Restart()
	wantText(t, r.host.Await("falling back to an older checkpoint"), "cause", "checksum")
	r.host.Await("pipeline started", "to_recover", "1")
	r.send(50)
	r.want(tens(5, 1)...)
}

func TestCheckpointsComeBeforeTheSourcesAgeLimit(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{MaxAge: 4 * time.Second})
	r.serve(countJob(t))
	r.host.Await("pipeline started")
	r.send(1, 2)
	harness.Eventually(t, func() error {
		if r.Info("IN").State.Msgs > 0 {
			return errors.New("the input has not expired")
		}
		return nil
	})
	r.host.Kill()
	r.damage(0) // so that the older one has to serve
	r.host.Restart()
	r.host.Await("pipeline started", "open_windows", "1")
	r.send(11)
	r.want("[0,10)=2")
}

func TestCheckpointsComeBeforeTheSourcesSizeLimit(t *testing.T) {
	const windows, each = 30, 40
	r := newRig(t, jetstream.StreamConfig{MaxMsgs: windows * each / 2})
	r.serve(countJob(t))
	for i := range windows {
		r.send(slices.Repeat([]int{10 * i}, each)...)
		r.want(tens(i, each)...)
	}
	r.host.Kill()
	r.damage(0)
	r.host.Restart()
	r.send(10 * windows)
	r.want(tens(windows, each)...)
}

func TestQuietPipelineKeepsUpWithABusyStreamAndWritesNoState(t *testing.T) {
	r := newRig(t, jetstream.StreamConfig{})
	r.serve("--checkpoint-interval", "50ms", variant(t, countJob(t), "{stream: IN}", "{stream: IN, subjects: [in.a]}"))
	r.send(1)
	r.awaitCheckpoints(1)
	before := r.Info("WASMARK_OBJECTS").State.LastSeq
	for round := range uint64(3) {
		r.Publish("in.other", slices.Repeat([]string{"x"}, 500)...)
		r.awaitCheckpoints(1 + 500*(round+1))
	}
	if after := r.Info("WASMARK_OBJECTS").State.LastSeq; after != before {
		t.Errorf("%d chunks of state were written", after-before)
	}

	r.host.Kill()
	r.purge("IN")
	r.host.Restart()
	r.send(11)
	r.want("[0,10)=1")
}

// wantText fails unless an attribute of a log entry holds each of the parts.
func wantText(t *testing.T, e harness.Entry, name string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(e.Text(name), part) {
			t.Errorf("%s is %q, which lacks %q", name, e.Text(name), part)
		}
	}
}
