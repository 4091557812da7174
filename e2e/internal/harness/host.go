package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Host is `wasmark serve`. Its Process is the latest run.
type Host struct {
	*Process
	NATS    string // the broker's URL
	Listen  string // the HTTP API's address
	DataDir string
	Binary  string // what the next run executes, if not the checkout's wasmark
	Node    *Node  // where the next run executes, if not beside the test

	t         T
	env, args []string
	standIn   *Server // takes the place of the embedded broker in a run on an older server
}

// Serve starts a host with these arguments after `serve`, and waits until it is
// ready. Without --nats it has an embedded broker, whose data and port outlast
// a restart.
func Serve(t T, args ...string) *Host {
	t.Helper()
	h := NewHost(t, nil, args...)
	h.Restart()
	return h
}

// NewHost prepares a host with extra NAME=value variables, but does not start it.
func NewHost(t T, env []string, args ...string) *Host {
	t.Helper()
	Require(t, need(t))
	h := &Host{t: t, args: args, DataDir: t.TempDir()}
	h.env = slices.Concat([]string{
		"WASMARK_LOG_FORMAT=json",
		"WASMARK_DATA_DIR=" + h.DataDir,
		"WASMARK_NATS_LISTEN=" + FreeAddress(t),
		"WASMARK_LISTEN=" + FreeAddress(t),
	}, env)
	return h
}

// Start begins a new run without waiting for it, killing any that is still going.
// Arguments, if there are any, replace those of earlier runs.
func (h *Host) Start(args ...string) {
	h.t.Helper()
	if h.Process != nil {
		h.Kill()
	}
	if len(args) > 0 {
		h.args = args
	}
	cmd := h.Node.command(h.t, cmp.Or(h.Binary, Binary(h.t)), append([]string{"serve"}, h.args...)...)
	if suiteVersion != "" && need(h.t) != EmbeddedBroker && !h.namesAServer() {
		if h.standIn == nil {
			h.standIn = NATS(h.t)
		}
		// Without an embedded broker, a restart waits for the lease of the run before.
		cmd.Env = append(cmd.Env, "WASMARK_NATS="+h.standIn.URL(), "WASMARK_LEASE=4s")
	}
	cmd.Env = append(cmd.Env, h.env...)
	h.Process = Start(h.t, "wasmark", cmd)
}

func (h *Host) namesAServer() bool {
	return slices.ContainsFunc(slices.Concat(h.args, h.env), func(setting string) bool {
		name, _, _ := strings.Cut(setting, "=")
		return slices.Contains([]string{"--nats", "--config", "--context", "WASMARK_NATS", "NATS_URL", "NATS_CONTEXT"}, name)
	})
}

// Restart is Start, and waits until the host is ready.
func (h *Host) Restart(args ...string) {
	h.t.Helper()
	h.Start(args...)
	ready := h.Await("host ready")
	h.NATS, h.Listen = ready.Text("nats"), ready.Text("listen")
}

// An Entry is one line of a host's log.
type Entry map[string]any

// Text is an attribute as text, or "" if it is absent.
func (e Entry) Text(name string) string {
	switch v := e[name].(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	default:
		return fmt.Sprint(v)
	}
}

// Time is when the host wrote the line.
func (e Entry) Time() time.Time {
	at, _ := time.Parse(time.RFC3339Nano, e.Text("time"))
	return at
}

// Await returns the first entry of this run with that message and those
// attributes, given as pairs of name and value.
func (h *Host) Await(msg string, attrs ...string) (e Entry) {
	h.t.Helper()
	h.AwaitLine(fmt.Sprintf("%q %v", msg, attrs), func(line string) bool {
		e = match(line, msg, attrs)
		return e != nil
	})
	return e
}

// Logged is every entry so far that Await would take.
func (h *Host) Logged(msg string, attrs ...string) []Entry {
	var entries []Entry
	for _, line := range h.Lines() {
		if e := match(line, msg, attrs); e != nil {
			entries = append(entries, e)
		}
	}
	return entries
}

func match(line, msg string, attrs []string) Entry {
	var e Entry
	if valid := json.Unmarshal([]byte(line), &e) == nil; !valid || e.Text("msg") != msg {
		return nil
	}
	for pair := range slices.Chunk(attrs, 2) {
		if e.Text(pair[0]) != pair[1] {
			return nil
		}
	}
	return e
}
