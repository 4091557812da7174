package e2e

import (
	"archive/zip"
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// The sample is the data folder of a released host that was killed, and is never made again.
// Its plugin is bench/testdata/rust as that release built it. Pipeline split has two shards and
// windows of 10 s, and whole has windows of a minute. Key a has had 1, 10, 100 and 1,000, ten
// seconds apart, and key b twice as much.
func TestADataFolderOfTheFirstFormatsOpensWhole(t *testing.T) {
	t.Parallel()
	sample, err := zip.OpenReader("testdata/released/v1.zip")
	harness.Must(t, "open the sample", err)
	defer sample.Close()
	host := harness.NewHost(t, nil)
	harness.Must(t, "unpack the sample", os.CopyFS(host.DataDir, sample))
	host.Restart()

	o := newOperator(t, host, "split")
	o.does("history ¤").has("1         1 ", "2         1 ", "owner")
	o.does("plugin list").has("sum@1.0.0  sha256:c7bce007664b", "split, whole", "!0.9.0")
	o.exits(1, "plugin push --name sum --version 0.9.0", harness.GoPlugin(t, "./e2e/testdata/scaled")).has("a version never changes")
	o.does("lineage").has("raw.sums@warehouse (table, owner analytics", "export@airflow (job, failing)", "sums@s3://lake", "daily@shop")
	o.does("lineage table:raw.sums@warehouse --json").has(`"last_active":"2026-12-25T19:44:13`)

	const start = 1772359200 // seconds
	r := harness.Connect(t, host.NATS)
	for shard, key := range []string{"a", "b"} {
		r.Publish(fmt.Sprintf("in.%d.%s", shard, key), fmt.Sprintf(`{"ts":%d000,"key":%q,"value":0}`, start+60, key))
	}
	got := map[string][]int{}
	for _, m := range r.Await("OUT", "out.>", 10) {
		var result struct{ Value struct{ Total int } }
		said{o, m.Data}.decode(&result)
		got[m.Subject] = append(got[m.Subject], result.Value.Total)
	}
	want := map[string][]int{"out.split.a": {1, 10, 100, 1000}, "out.split.b": {2, 20, 200, 2000}, "out.whole.a": {1111}, "out.whole.b": {2222}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("totals (-want +got):\n%s", diff)
	}
}
