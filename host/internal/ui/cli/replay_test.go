package cli

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/host/internal/core/engine"
)

// liveReplay is a replay of the orders example that reads a pipe.
type liveReplay struct {
	*exec.Cmd
	stdin   io.WriteCloser
	stdout  io.ReadCloser
	results *bufio.Scanner
	stderr  strings.Builder
	late    string
}

func startReplay(t *testing.T) *liveReplay {
	t.Helper()
	err := prepare()
	r := &liveReplay{late: filepath.Join(t.TempDir(), "late")}
	r.Cmd = exec.CommandContext(t.Context(), "wasmark", "replay", examples+"/orders.yaml", "-", "--late", r.late)
	r.Stderr = &r.stderr
	if err == nil {
		r.stdin, err = r.StdinPipe()
	}
	if err == nil {
		r.stdout, err = r.StdoutPipe()
	}
	if err == nil {
		err = r.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	r.results = bufio.NewScanner(r.stdout)
	return r
}

func (r *liveReplay) order(minute int) {
	fmt.Fprintf(r.stdin, `{"shop":"a","amount":1,"created_at":%d}`+"\n", 60*minute)
}

func (r *liveReplay) expect(t *testing.T, part string) {
	t.Helper()
	if !r.results.Scan() || !strings.Contains(r.results.Text(), part) {
		t.Fatalf("got %q, want a result with %s", r.results.Text(), part)
	}
}

func (r *liveReplay) end(t *testing.T, status int, stderr string, lateLines int) {
	t.Helper()
	_ = r.Wait() // the status is checked below
	late, err := os.ReadFile(r.late)
	if r.ProcessState.ExitCode() != status || !strings.Contains(r.stderr.String(), stderr) ||
		strings.Count(string(late), "\n") != lateLines {
		t.Errorf("got %v, standard error %q and late records %q (%v)", r.ProcessState, &r.stderr, late, err)
	}
}

func TestResultsDoNotWaitForASlowPipe(t *testing.T) {
	for name, lines := range map[string][]string{
		"ndjson": {`{"shop":"a","created_at":0}`, `{"shop":"a","created_at":600}`},
		"json":   {`[{"shop":"a","created_at":0},`, `{"shop":"a","created_at":600}`},
		"csv":    {"shop,created_at,amount", "a,0,1", "a,600,1"},
	} {
		t.Run(name, func(t *testing.T) {
			r := startReplay(t)
			fmt.Fprintln(r.stdin, strings.Join(lines, "\n"))
			r.expect(t, `"end":"1970-01-01T00:05:00Z"`)
			r.stdin.Close()
			r.expect(t, `"end":"1970-01-01T00:15:00Z"`)
			r.end(t, 0, "2 records", 0)
		})
	}
}

func TestInterruptFiresNoOpenWindow(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt to one process")
	}
	r := startReplay(t)
	r.order(20)
	r.order(0)
	r.order(30)
	r.expect(t, `"end":"1970-01-01T00:25:00Z"`)
	if err := r.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if r.results.Scan() {
		t.Errorf("an open window gave %s", r.results.Text())
	}
	r.end(t, 130, "3 records (2 aggregated, 0 skipped, 1 late", 1)
}

func TestClosedOutputEndsQuietly(t *testing.T) {
	r := startReplay(t)
	r.stdout.Close()
	r.order(20)
	r.order(0)
	r.order(30)
	r.end(t, 0, "cover only the first 3 records", 1)
}

func TestANamedHostIsNotTakenForTheLocalOne(t *testing.T) {
	if err := prepare(); err != nil {
		t.Fatal(err)
	}
	local, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer local.Close()
	address, pipeline := local.Addr().String(), examples+"/orders.yaml"
	for _, args := range [][]string{{"replay", pipeline, examples + "/orders.ndjson", "--publish"}, {"tune", pipeline}} {
		cmd := exec.CommandContext(t.Context(), "wasmark", args...)
		cmd.Env = append(os.Environ(), "WASMARK_NATS=", "WASMARK_CONTEXT=", "WASMARK_HOST="+address, "WASMARK_NATS_LISTEN="+address)
		if out, err := cmd.CombinedOutput(); err == nil ||
			!strings.Contains(string(out), "WASMARK_HOST names a host, but this needs its broker; give --nats") {
			t.Errorf("%s: got %v, %s", args[0], err, out)
		}
	}
}

func TestProgressIsWipedBeforeOtherText(t *testing.T) {
	input, err := openInput(examples + "/orders.ndjson")
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	if _, err := io.ReadAll(input); err != nil {
		t.Fatal(err)
	}
	const line = "100%  7 records, 2 late, 0 rejected, 1 result"
	for terminal, want := range map[bool]string{true: "\r" + line + "\r" + strings.Repeat(" ", len(line)) + "\r", false: ""} {
		var out strings.Builder
		status := newReplayStatus(&out, &replayInputs{files: []*inputFile{input}})
		status.terminal, status.drawn = terminal, time.Time{}
		status.progress(engine.Counts{Records: 7, Late: 2, Results: 1})
		status.warn("a\x1b[2J\nb")
		want += "warning: a [2J b\n"
		if out.String() != want {
			t.Errorf("got %q, want %q", &out, want)
		}
	}
}
