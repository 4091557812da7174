package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// TestServeAgreesWithReplay publishes the input of each conformance case to
// JetStream. `make conformance` names the cases, and holds replay to Flink's output.
func TestServeAgreesWithReplay(t *testing.T) {
	t.Parallel()
	root := os.Getenv("CONFORMANCE_CASES")
	if root == "" {
		t.Skip("CONFORMANCE_CASES names no folder of cases")
	}
	cases, err := os.ReadDir(root)
	if err != nil || len(cases) == 0 {
		t.Fatalf("no cases in %s: %v", root, err)
	}
	server := harness.NATS(t)
	client := inputClient(t, server.URL())
	for _, c := range cases {
		dir := filepath.Join(root, c.Name())
		pipeline, data := filepath.Join(dir, "pipeline.yaml"), filepath.Join(dir, strings.TrimSpace(readText(t, filepath.Join(dir, "input"))))
		lateFile := filepath.Join(t.TempDir(), "late")
		replayed := harness.Run(t, "replay", pipeline, data, "--late", lateFile)
		if replayed.Code != 0 || replayed.Stdout == "" {
			t.Fatalf("%s: replay: %s", c.Name(), replayed.Stderr)
		}

		before := client.Info("IN").State.LastSeq
		client.Publish("in."+c.Name(), recordsOf(t, data)...)
		text := readText(t, pipeline)
		if !strings.Contains(text, "\nlate:\n") {
			text += "\nlate:\n"
		}
		text = strings.Replace(text, "\nlate:\n", "\nlate:\n  subject: out."+c.Name()+".late\n", 1)
		text += fmt.Sprintf("\nsources: [{stream: IN, subjects: [in.%s], until: %s}]\nsink: {stream: OUT, subject: out.%[1]s.results}\n",
			c.Name(), client.Info("IN").TimeStamp.Format(time.RFC3339Nano))
		host := harness.Serve(t, "--nats", server.URL(), harness.File(t, "p.yaml", text))
		host.Await("pipeline complete", "pipeline", c.Name())
		host.Stop()

		var served strings.Builder
		for _, m := range client.Read("OUT", "out."+c.Name()+".results") {
			// The windows that the until closes say partial, and those that a file's end closes do not.
			served.WriteString(strings.Replace(m.Data, `,"partial":true`, "", 1) + "\n")
		}
		if diff := cmp.Diff(replayed.Stdout, served.String()); diff != "" {
			t.Errorf("%s: results (-replay +serve):\n%.2000s", c.Name(), diff)
		}
		var wantLate, gotLate []string
		for line := range strings.Lines(readText(t, lateFile)) {
			var record struct{ Position uint64 }
			harness.Must(t, "read a late record", json.Unmarshal([]byte(line), &record))
			wantLate = append(wantLate, strconv.FormatUint(before+record.Position, 10))
		}
		for _, m := range client.Read("OUT", "out."+c.Name()+".late") {
			gotLate = append(gotLate, m.Header.Get("Wasmark-Position"))
		}
		if diff := cmp.Diff(wantLate, gotLate); diff != "" {
			t.Errorf("%s: late positions (-replay +serve):\n%.2000s", c.Name(), diff)
		}
	}
}

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	harness.Must(t, "read a file", err)
	return string(data)
}

// recordsOf returns the lines of an NDJSON file, or the rows of a CSV file as JSON objects.
func recordsOf(t *testing.T, path string) []string {
	t.Helper()
	text := strings.TrimSpace(readText(t, path))
	if filepath.Ext(path) != ".csv" {
		return strings.Split(text, "\n")
	}
	reader := csv.NewReader(strings.NewReader(text))
	if header, _, _ := strings.Cut(text, "\n"); strings.Contains(header, ";") {
		reader.Comma = ';'
	}
	rows, err := reader.ReadAll()
	harness.Must(t, "read "+path, err)
	var records []string
	for _, row := range rows[1:] {
		object := map[string]string{}
		for i, name := range rows[0] {
			object[name] = row[i]
		}
		record, _ := json.Marshal(object)
		records = append(records, string(record))
	}
	return records
}
