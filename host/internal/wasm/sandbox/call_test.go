package sandbox

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	w "github.com/wasmark/wasmark/host/internal/wasm/rewrite/wasmtest"
)

const (
	outOfFuel  = "failed: the plugin ran out of fuel (an endless loop?)"
	noMemory   = "failed: the plugin ran out of memory (limits.memory is 16MiB): fatal error: out of memory"
	miscounted = "failed: the plugin did not return one reply for each item"
	malformed  = "failed: the plugin returned a malformed reply"
	wild       = "failed: the plugin returned a reply outside its memory"
)

func TestOnlyTheBadItemFails(t *testing.T) {
	for order, want := range map[string]string{
		"spin":           outOfFuel,
		"sleep for ever": outOfFuel,
		"sleep":          "sleep",
		"hog":            noMemory,
		"recurse":        noMemory,
		"panic":          "failed: the plugin trapped (unreachable): panic: no good at 0x… (main.go:165)",
		"exit":           "failed: the plugin exited with status 3: giving up",
		"wild pointer":   wild,
		"wild length":    wild,
		"cut short":      malformed,
		"odd status":     malformed,
		"none":           malformed,
		"no reply":       miscounted,
		"two replies":    miscounted,
	} {
		t.Run(order, func(t *testing.T) {
			p := open(t, bad(t), Config{Memory: 16 << 20})
			got := ask(t, p, "a", "b", "c", order, "d")
			if diff := cmp.Diff([]string{"a", "b", "c", want, "d"}, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestBatchingChangesNoReply(t *testing.T) {
	var items []string
	for i := range 24 {
		items = append(items, []string{"panic", fmt.Sprint(i), "leak", "exit", "wild length", "b", "c"}[i*i%7])
	}
	want := ask(t, open(t, bad(t), Config{}), items...)
	for _, size := range []int{1, 5} {
		p := open(t, bad(t), Config{})
		var got []string
		for chunk := range slices.Chunk(items, size) {
			got = append(got, ask(t, p, chunk...)...)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("in batches of %d: %s", size, diff)
		}
	}
}

func TestNothingIsLostToALeakOrASlowBatch(t *testing.T) {
	for order, c := range map[string]struct{ calls, items int }{
		"leak": {4, 5000}, // 80 MiB in all, and 20 in each call
		"work": {1, 40},
	} {
		p := open(t, bad(t), Config{Memory: 16 << 20})
		items := slices.Repeat([]string{order}, c.items)
		for range c.calls {
			if got := ask(t, p, items...); !slices.Equal(got, items) {
				t.Fatalf("%s: got %q", order, slices.Compact(got))
			}
		}
		if p.healthOf(abi.OpExtract).maxItems == 0 {
			t.Errorf("%s: no batch failed, so nothing was tested", order)
		}
	}
}

func TestABatchNeverHasTheFuelOfOneItem(t *testing.T) {
	if most, least := budget(2, limit.CallBytes), budget(1, 0); most+2*fuelSlice >= least {
		t.Errorf("a batch may burn %d, and an item alone %d", most, least)
	}
	if budget(1, 2000) <= budget(1, 1000) || budget(2, 2000) <= budget(2, 1000) {
		t.Error("the budget does not grow with the request")
	}
}

func TestLargeRequests(t *testing.T) {
	p := open(t, bad(t), Config{})
	record := strings.Repeat("x", limit.RecordBytes)
	items := append(slices.Repeat([]string{record[:100<<10]}, 700), record, "a", record)
	if !slices.Equal(ask(t, p, items...), items) {
		t.Error("the replies differ from the items")
	}
	if width := p.healthOf(abi.OpExtract).maxItems; width != 0 {
		t.Errorf("a batch of %d was too large for the guest", 2*width)
	}

	small := open(t, bad(t), Config{Memory: 6 << 20})
	want := []string{"failed: the plugin ran out of memory (limits.memory is 6MiB)", "a"}
	if diff := cmp.Diff(want, ask(t, small, record, "a")); diff != "" {
		t.Error(diff)
	}
}

func TestAPluginThatAlwaysCrashesIsBroken(t *testing.T) {
	p := open(t, loadTiny(t, newRuntime(t, Options{}), w.Plugin(w.Unreachable)), Config{})
	ask(t, p, make([]string, limit.Crashes-1)...)
	reply, err := p.Call(abi.OpExtract, frames(make([]string, 100_000)...), []byte("kept"))
	if _, ok := errors.AsType[*BrokenError](err); !ok || !strings.Contains(err.Error(), "trapped (unreachable)") {
		t.Errorf("got %v", err)
	}
	if string(reply) != "kept" {
		t.Errorf("the reply became %q", reply)
	}
	if _, err := p.Call(abi.OpAdd, frames(""), nil); err != nil {
		t.Errorf("another operation: %v", err)
	}
}

func TestAPluginThatAlwaysSpinsIsBrokenSooner(t *testing.T) {
	p := open(t, loadTiny(t, newRuntime(t, Options{}), w.Plugin(w.Forever(costly))), Config{})
	ask(t, p, make([]string, limit.Crashes/outOfFuelWeight-1)...)
	_, err := p.Call(abi.OpExtract, frames(""), nil)
	if _, ok := errors.AsType[*BrokenError](err); !ok {
		t.Errorf("got %v", err)
	}
}

func TestAPluginThatOftenCrashesGoesOn(t *testing.T) {
	trapUnlessEmpty := w.Get(2) + w.Const(4) + w.Sub + w.If + w.Unreachable + w.End
	p := open(t, loadTiny(t, newRuntime(t, Options{}), w.Plugin(trapUnlessEmpty)), Config{})
	got := ask(t, p, slices.Repeat([]string{"x", "x", "x", "x", ""}, limit.Crashes)...)
	if failed := len(slices.DeleteFunc(got, func(s string) bool { return s == "" })); failed != 4*limit.Crashes {
		t.Errorf("%d items failed", failed)
	}
}

func TestRepliesAreBounded(t *testing.T) {
	p := open(t, bad(t), Config{})
	l, err := p.borrow(p.pool)
	if err != nil {
		t.Fatal(err)
	}
	defer l.end()
	size := len((&abi.Reply{Body: []byte("a")}).Append(nil))
	b := batch{borrowed: &l, op: abi.OpExtract, health: &health{}, most: size}
	if err := b.run(frames("a"), 1); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if err := b.run(frames("a"), 1); err == nil || !strings.Contains(err.Error(), "outgrow") {
		t.Errorf("past the limit: %v", err)
	}
}

func TestCallChecksItsArguments(t *testing.T) {
	p := open(t, bad(t), Config{})
	for _, c := range []struct {
		op            abi.Op
		request, want string
	}{
		{abi.OpMerge, "", "does not offer wasmark_merge"},
		{abi.OpRelease, "", "does not offer wasmark_release"},
		{abi.OpAdd, "\x09\x00\x00\x00a", "ends inside a frame"},
	} {
		if _, err := p.Call(c.op, []byte(c.request), nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
	want := (&abi.Reply{Status: abi.StatusNone}).Append([]byte("kept"))
	if got, err := p.Call(abi.OpFinish, frames("none"), []byte("kept")); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestConcurrentCalls(t *testing.T) {
	p := open(t, bad(t), Config{})
	var calls sync.WaitGroup
	for i := range 4 * cap(p.pool.slots) {
		calls.Go(func() {
			item := fmt.Sprint(i)
			want := (&abi.Reply{Body: []byte(item)}).Append(nil)
			for range 50 {
				if got, err := p.Call(abi.OpExtract, frames(item), nil); err != nil || !slices.Equal(got, want) {
					t.Errorf("got %q, %v", got, err)
				}
			}
		})
	}
	calls.Wait()
	if n := idle(p); n > cap(p.pool.slots) {
		t.Errorf("%d instances", n)
	}
}

func idle(p *Plugin) int {
	p.pool.mu.Lock()
	defer p.pool.mu.Unlock()
	return len(p.pool.idle)
}
