package sandbox

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

// holdStep sends one hold item, which the plugin bad takes for an order.
func holdStep(t *testing.T, p *Plugin, number uint64, step abi.Step, order string) (reply abi.Reply) {
	t.Helper()
	list, err := p.Call(abi.OpHold, (&abi.Hold{Number: number, Step: step, Data: []byte(order)}).Append(nil), nil)
	if frame, _, _ := abi.Next(list); err != nil || !reply.Decode(frame) {
		t.Fatalf("the reply is %q (%v)", list, err)
	}
	return reply
}

func wantStatus(t *testing.T, when string, reply abi.Reply, want abi.Status) {
	t.Helper()
	if reply.Status != want {
		t.Errorf("%s: status %d with %q, want %d", when, reply.Status, reply.Body, want)
	}
}

func TestTheHolderKeepsAccumulatorsUntilItIsDropped(t *testing.T) {
	var log bytes.Buffer
	p := open(t, bad(t), Config{Shared: true, Log: slog.New(slog.NewTextHandler(&log, nil))})
	for cause, drop := range map[string]func(){
		"a drop":           func() { wantStatus(t, "drop", holdStep(t, p, 1, abi.StepDrop, ""), abi.StatusOK) },
		"a crash":          func() { wantStatus(t, "panic", holdStep(t, p, 2, abi.StepLoad, "panic"), abi.StatusFailed) },
		"a lack of memory": func() { wantStatus(t, "hog", holdStep(t, p, 2, abi.StepLoad, "hog"), abi.StatusFailed) },
		"a rest":           func() { p.module.runtime.sweep(time.Now()) },
	} {
		wantStatus(t, "load", holdStep(t, p, 1, abi.StepLoad, ""), abi.StatusOK)
		ask(t, open(t, bad(t), Config{Shared: true}), "exit")
		wantStatus(t, "after another instance has crashed", holdStep(t, p, 1, abi.StepFinish, ""), abi.StatusOK)
		drop()
		wantStatus(t, "after "+cause, holdStep(t, p, 1, abi.StepFinish, ""), abi.StatusNotHeld)
	}
	// Those crashes cost no window, so they are not reported.
	if lines := strings.Count(log.String(), "\n"); p.NewTraps() != 0 || lines != 1 || !strings.Contains(log.String(), "about to fail") {
		t.Errorf("there are traps, or the log has more than what the plugin printed:\n%s", &log)
	}
}

func TestTheHolderRunsOutOfMemoryFirst(t *testing.T) {
	const memory = 48 << 20
	p := open(t, bad(t), Config{Memory: memory})
	leaks := 0
	for holdStep(t, p, 1, abi.StepLoad, "large leak").Status == abi.StatusOK {
		leaks++
	}
	for range leaks * 3 / 2 {
		ask(t, p, "large leak")
	}
	if leaks < memory>>20/3 || p.NewTraps() != 0 {
		t.Errorf("the holder took %d MiB, and another instance must take half as much again", leaks)
	}
}

// The Go SDK uses more fuel for a byte of a map than for most other work.
func TestTheHolderHasFuelForALargeSetOfTheGoSDK(t *testing.T) {
	const users = 200_000
	set := binary.AppendUvarint(nil, users+1)
	for i := range users {
		set = fmt.Appendf(set, "\x0duser-%08d\x01", i)
	}
	m, err := loadGo("../../tools/scaffold/go")
	if err != nil {
		t.Fatal(err)
	}
	if reply := holdStep(t, open(t, m, Config{}), 1, abi.StepLoad, string(set)); reply.Status != abi.StatusOK || len(reply.Body) != len(set) {
		t.Errorf("status %d with %d bytes: %.100q", reply.Status, len(reply.Body), reply.Body)
	}
}

func TestHoldersAreLimited(t *testing.T) {
	var first *Plugin
	for i := range limit.Holders {
		p := open(t, bad(t), Config{Shared: true})
		wantStatus(t, "within the limit", holdStep(t, p, 1, abi.StepLoad, ""), abi.StatusOK)
		if i == 0 {
			first = p
		}
	}
	p := open(t, bad(t), Config{Shared: true})
	wantStatus(t, "over the limit", holdStep(t, p, 1, abi.StepLoad, ""), abi.StatusFailed)
	first.Close()
	wantStatus(t, "after one has closed", holdStep(t, p, 1, abi.StepLoad, ""), abi.StatusOK)
}

func TestHoldFailsForAPluginThatDoesNotOfferIt(t *testing.T) {
	p := open(t, loadTiny(t, newRuntime(t, Options{}), w.Plugin("")), Config{})
	wantStatus(t, "load", holdStep(t, p, 1, abi.StepLoad, ""), abi.StatusFailed)
}
