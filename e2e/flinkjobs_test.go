package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

var (
	sourcesLine = regexp.MustCompile(`(?m)^sources:.*$`)
	maxWait     = regexp.MustCompile(`"max_wait": "\w+"`)
)

// TestJobsGiveTheSameResultsInServe publishes the inputs of each job to JetStream. `make jobs` names the jobs, and holds replay to
// Flink's output.
func TestJobsGiveTheSameResultsInServe(t *testing.T) {
	t.Parallel()
	root := os.Getenv("JOB_CASES")
	if root == "" {
		t.Skip("JOB_CASES names no folder of cases")
	}
	cases, err := os.ReadDir(root)
	if err != nil || len(cases) == 0 {
		t.Fatalf("no cases in %s: %v", root, err)
	}
	for _, c := range cases {
		t.Run(c.Name(), func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(root, c.Name())
			inputs := strings.Fields(readText(t, filepath.Join(dir, "inputs")))
			replay := harness.Command(t, harness.Binary(t), append([]string{"replay", "pipeline.yaml"}, inputs...)...)
			replay.Dir = dir
			replayed := harness.Finish(t, replay)
			if replayed.Code != 0 || replayed.Stdout == "" {
				t.Fatalf("replay: %s", replayed.Stderr)
			}
			var served []string
			for _, m := range serveJob(t, dir, inputs) {
				// The windows that the until closes say partial, and those that a file's end closes do not.
				served = append(served, strings.Replace(m.Data, `,"partial":true`, "", 1))
			}
			if want := strings.Split(strings.TrimSpace(replayed.Stdout), "\n"); !slices.Equal(want, served) {
				t.Errorf("results (-replay +serve):\n%.2000s", cmp.Diff(want, served))
			}
		})
	}
}

// serveJob stores each input in a stream, runs the job to their end, and returns its results.
func serveJob(t *testing.T, dir string, inputs []string) []harness.Message {
	t.Helper()
	host := harness.Serve(t)
	client, address := harness.Connect(t, host.NATS), "--host=http://"+host.Listen
	var sources []map[string]string
	for _, input := range inputs {
		name, file, named := strings.Cut(input, "=")
		if !named {
			name, file = "in", input
		}
		client.CreateStream(jetstream.StreamConfig{Name: name})
		if out := harness.Run(t, "publish", address, name, "-f", filepath.Join(dir, file)); out.Code != 0 {
			t.Fatalf("publish: %+v", out)
		}
		sources = append(sources, map[string]string{"stream": name})
	}
	until := client.Info(sources[0]["stream"]).TimeStamp.Format(time.RFC3339Nano)
	for _, source := range sources {
		source["until"] = until
	}
	list, _ := json.Marshal(sources)
	text := sourcesLine.ReplaceAllString(readText(t, filepath.Join(dir, "pipeline.yaml")), "")
	text = strings.ReplaceAll(text, `"file": "`, `"file": "`+filepath.ToSlash(dir)+"/")
	// The events are years old. A replay has no arrival clock, and so no max_wait that would make them late.
	text = maxWait.ReplaceAllString(text, `"max_wait": "36500d"`)
	text += fmt.Sprintf("\nsources: %s\nsink: {stream: OUT, subject: out}\n", list)
	if out := harness.Run(t, "apply", address, "-f", harness.File(t, "job.yaml", text)); out.Code != 0 {
		t.Fatalf("apply: %+v", out)
	}
	host.Await("pipeline complete")
	return client.Read("OUT", "out")
}
