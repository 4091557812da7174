package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// flinkSQL is a JVM that runs one script as often as it is asked to.
type flinkSQL struct {
	*bench
	script   string
	requests io.WriteCloser
	answers  *bufio.Scanner
	cmd      *exec.Cmd
	stderr   strings.Builder
}

// startFlinkSQL starts the JVM. Whether this machine can run it shows at the first run.
func (b *bench) startFlinkSQL(script string) *flinkSQL {
	f := &flinkSQL{bench: b, script: script, cmd: exec.CommandContext(b.Context(), "bash", b.path("flink", "run"), "Sql")}
	f.cmd.Stderr = &f.stderr
	stdin, inErr := f.cmd.StdinPipe()
	stdout, outErr := f.cmd.StdoutPipe()
	harness.Must(b, "start Flink", errors.Join(inErr, outErr, f.cmd.Start()))
	f.requests, f.answers = stdin, bufio.NewScanner(stdout)
	b.Cleanup(f.stop)
	return f
}

func (f *flinkSQL) stop() {
	_ = f.requests.Close()
	_ = f.cmd.Process.Kill() // it may have ended
	_ = f.cmd.Wait()
}

// run returns the time of one job on the tables in a folder, and its results.
func (f *flinkSQL) run(data string, parallelism int) (took time.Duration, got digest) {
	output := filepath.Join(f.TempDir(), "results.tsv")
	fmt.Fprintf(f.requests, "--script\t%s\t--data\t%s\t--parallelism\t%d\t--output\t%s\n", f.script, data, parallelism, output)
	var seconds []string
	for seconds == nil {
		if !f.answers.Scan() {
			f.stop()
			f.Fatalf("Flink has ended; -flink=false runs without it:\n%s", &f.stderr)
		}
		seconds = flinkSeconds.FindStringSubmatch(f.answers.Text())
	}
	took, err := time.ParseDuration(seconds[1] + "s")
	harness.Must(f, "read Flink's time", err)
	for row := range fileLines(f, output) {
		got.addSQLRow(f, row)
	}
	harness.Must(f, "remove the results", os.Remove(output))
	return took, got
}

// addSQLRow takes an inserted row whose columns are the end of a window, its key and its values.
func (d *digest) addSQLRow(t harness.T, row string) {
	columns := strings.SplitN(row, "\t", 3)
	if len(columns) < 3 || columns[0] != "+I" {
		t.Fatalf("Flink gave the row %q", row)
	}
	layout := "2006-01-02T15:04:05"
	end, err := time.Parse(layout[:min(len(layout), len(columns[1]))], columns[1]) // Java leaves out seconds that are 0
	harness.Must(t, "read the end of a window", err)
	d.addRow(fmt.Sprint(end.UnixMilli(), "\t", columns[2]))
}

// addAsSQLRows takes a result as the rows that SQL has for it. That is one row, or if its value holds an array, one for each element.
func (d *digest) addAsSQLRows(t harness.T, text string) {
	var r struct {
		Key   string
		End   time.Time
		Value json.RawMessage
	}
	harness.Must(t, "read a result", json.Unmarshal([]byte(text), &r))
	tokens := json.NewDecoder(bytes.NewReader(r.Value))
	tokens.UseNumber()
	var values []string
	for isName := true; ; isName = !isName {
		token, err := tokens.Token()
		if errors.Is(err, io.EOF) {
			return
		}
		harness.Must(t, "read a value", err)
		if _, isBracket := token.(json.Delim); isBracket {
			isName = false
		} else if !isName {
			values = append(values, fmt.Sprint(token))
		}
		if token == json.Delim('}') && len(values) > 0 {
			d.addRow(fmt.Sprint(r.End.UnixMilli(), "\t", r.Key, "\t", strings.Join(values, "\t")))
			values = nil
		}
	}
}
