package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// rezip returns a copy of an archive in which edit has changed the files.
func rezip(t *testing.T, path string, edit func(name string, content []byte) []byte) string {
	t.Helper()
	archive, err := zip.OpenReader(path)
	harness.Must(t, "open the backup", err)
	defer archive.Close()
	var out strings.Builder
	w := zip.NewWriter(&out)
	for _, f := range archive.File {
		content, err := fs.ReadFile(archive, f.Name)
		harness.Must(t, "read "+f.Name, err)
		to, err := w.CreateHeader(&zip.FileHeader{Name: f.Name})
		harness.Must(t, "add "+f.Name, err)
		_, err = to.Write(edit(f.Name, content))
		harness.Must(t, "write "+f.Name, err)
	}
	harness.Must(t, "close the archive", w.Close())
	return binaryFile(t, []byte(out.String()))
}

func binaryFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "backup.zip")
	harness.Must(t, "write "+path, os.WriteFile(path, content, 0o600))
	return path
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	first := harness.Serve(t)
	o, client := newOperator(t, first, "kept"), harness.Connect(t, first.NATS)
	rates := harness.File(t, "rates.csv", "id,rate\na,7\n")
	pipeline := keyed("aggregates: {n: count}", `select: {n: "sum(lookup('rates', k).rate)"}`,
		"", fmt.Sprintf("tables: [{name: rates, file: %q, key: id}]\nshards: 2", rates))
	// So many open windows that the checkpoints have segments.
	events := []string{event(1, "a"), event(12, "a")}
	for i := range 20_000 {
		events = append(events, event(13, fmt.Sprint("a key that takes some room ", i)))
	}
	o.piping(strings.Join(events, "\n")).does("publish ¤.a --create-stream ¤")
	o.piping(pipeline + "---\nsystem: warehouse\ntype: table\nreads: [{pipeline: ¤}]\n").does("apply -f - --wait")
	o.does("plugin push --name noisy --version 1", harness.GoPlugin(t, "./e2e/testdata/noisy"))
	o.does("lineage import", filepath.Join(harness.Root(t), "configs/lineage/manifest.json"))
	o.sees("status ¤", "20002 read")
	o.does("pause ¤")
	o.piping(pipeline + "owner: second\n").does("apply -f -")
	o.does("resume ¤")
	file := filepath.Join(t.TempDir(), "backup.zip")
	o.does("backup", file).has("1 pipeline, 2 plugins and 2 lineage records")
	o.exits(1, "backup", file).has("--force")
	lineage := o.does("lineage --json").text

	t.Run("refused", func(t *testing.T) {
		o := newOperator(t, harness.Serve(t), "kept")
		whole, err := os.ReadFile(file)
		harness.Must(t, "read the backup", err)
		flipped := slices.Clone(whole)
		flipped[len(flipped)/2] ^= 1
		inIndex := func(old, new string) string {
			return rezip(t, file, func(_ string, content []byte) []byte {
				if bytes.HasPrefix(content, []byte(`{"version":1,"taken"`)) {
					return bytes.Replace(content, []byte(old), []byte(new), 1)
				}
				return content
			})
		}
		for bad, cause := range map[string]string{
			binaryFile(t, whole[:len(whole)-100]): "cut short", binaryFile(t, nil): "not a backup", binaryFile(t, flipped): "damaged",
			inIndex(`"version":1`, `"version":2`):                   "the backup has format version 2",
			inIndex(`"state":{"version":`, `"state":{"version":9`):  "its state has format version 9",
			inIndex(`"segments":{"`, `"segments":{"other `):         "lacks a part of the checkpoint",
			inIndex(`"key":"plugin.noisy.1"`, `"key":"spec.other"`): "is not a record",
		} {
			o.exits(1, "restore", bad).has(cause)
		}
		o.does("plugin list --json").is(`{"plugins":[]}`)
		o.piping(counting()).does("apply -f -")
		o.exits(1, "restore", file).has("nothing is restored", "(¤)")
		o.does("plugin list").has("!noisy")

		// Other streams under the same names do not match the checkpoints.
		o.does("delete ¤")
		o.does("publish ¤.a --create-stream ¤", event(50, "a"))
		o.exits(1, "restore --timeout 2m", file).has("1 pipeline restored", "¤ is not running revision 2: it is stopped")
	})

	second := harness.Serve(t)
	next := harness.Connect(t, second.NATS)
	o.does("pause ¤")
	copyStreams(t, client, next, "kept-out", "kept")
	first.Kill()
	o = newOperator(t, second, "kept")
	o.does("restore --timeout 2m", file).has("1 pipeline restored", "1 pipeline running")
	o.does("delete ¤")
	o.does("restore --timeout 2m", file).has("1 pipeline restored", "1 pipeline running")
	o.does("restore", file).has("0 pipelines restored", "the hosts had 1 already")
	o.does("plugin inspect noisy@1")
	o.does("rollback ¤ --wait")
	o.does("publish ¤.a", event(14, "a"), event(20, "a"))
	table := upsertAll(t, next.Await("kept-out", "out.kept", 20_002))
	if table["kept a 0 10"] != `{"n":7}` || table["kept a 10 20"] != `{"n":14}` || len(table) != 20_002 {
		t.Errorf("there are %d windows, and those of a are %s and %s", len(table), table["kept a 0 10"], table["kept a 10 20"])
	}
	for _, id := range regexp.MustCompile(`"id":"[^"]*"`).FindAllString(lineage, -1) {
		o.sees("lineage --json", id)
	}
}

// The sample is a backup of testdata/released/v1.zip, with both pipelines paused. Add one for each new version, and rewrite none.
func TestABackupOfVersionOneIsRestored(t *testing.T) {
	t.Parallel()
	o := newOperator(t, harness.Serve(t), "split")
	o.does("restore testdata/backup-1.zip").has("2 pipelines restored")
	o.does("history ¤").has("1         1 ", "2         1 ", "owner")
	o.does("plugin list").has("sum@1.0.0  sha256:c7bce007664b", "split, whole")
	o.does("lineage").has("raw.sums@warehouse (table, owner analytics", "export@airflow (job, failing)", "daily@shop")
	o.does("get whole a").has(`{"n":2,"total":11}`)
	o.does("get ¤ b").has(`{"n":1,"total":20}`)
}
