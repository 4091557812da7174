package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// scaledProject builds testdata/scaled into a plugin project. other.wasm there is the same code in other bytes.
func scaledProject(t *testing.T) string {
	t.Helper()
	dir := filepath.Dir(harness.File(t, "plugin.yaml", "name: scaled\nversion: 1.10\n"))
	wasm, err := os.ReadFile(harness.GoPlugin(t, "./e2e/testdata/scaled"))
	harness.Must(t, "read the plugin", err)
	harness.Must(t, "copy the plugin", os.WriteFile(filepath.Join(dir, "plugin.wasm"), wasm, 0o600))
	const customSection = "\x00\x02\x01x"
	harness.Must(t, "copy the plugin", os.WriteFile(filepath.Join(dir, "other.wasm"), append(wasm, customSection...), 0o600))
	return dir
}

func scaledBy(ref, scale string) string {
	return counting("builtin:stats", ref, "time: t, aggregates: {n: count}", "scale: "+scale)
}

func TestPluginRegistry(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t)
	o := newOperator(t, host, "p")
	o.dir = scaledProject(t)
	offline := o
	offline.env = nil

	o.does("plugin inspect").has("scaled", "cumulative and session need merge", "can migrate")
	o.piping(scaledBy("scaled@1.10", "1")).exits(1, "apply -f -").has("standard input:4:8:", "wasmark plugin push")
	o.does("plugin push").has("scaled@1.10 pushed")
	o.does("plugin push plugin.wasm").has("scaled@1.10 unchanged")
	o.exits(1, "plugin push other.wasm").has("a version never changes")
	o.does("plugin push other.wasm --version 2").has("scaled@2 pushed")
	o.exits(1, "plugin push plugin.yaml --version 3").has("scaled@3 is refused", "Wasm")
	o.exits(1, "plugin push --version 3", harness.File(t, "plugin.wasm", "\x00asm\x01\x00\x00\x00"), "--name", "empty").has("export")
	o.exits(1, "plugin inspect scaled@3").has("the registry has scaled@1.10, scaled@2")
	o.does("__complete plugin delete scaled@2").has("scaled@2\n")

	// Commands that need no host get the plugin from one that is named.
	file := harness.File(t, "p.yaml", o.own(scaledBy("scaled@1.10", "1")))
	offline.exits(1, "validate", file).has("set WASMARK_HOST")
	o.piping("1\n2\n").does("replay --format ndjson", file, "-").has(`{"n":2}`)

	o.start(scaledBy("scaled@1.10", "1"), "1", "2")
	o.sees("status ¤", "2 read")
	o.does("plugin inspect scaled@1.10").has("Used by    ¤")
	o.exits(1, "plugin delete scaled@1.10").has("in use by ¤")

	// A swap that fails leaves the old version running, and its plugin in use.
	o.piping(scaledBy("scaled@2", "0")).exits(1, "apply -f - --wait").has("!migrated", "still runs revision 1", "nothing scales to 0")
	o.does("status ¤").has("Revision 2 could not take over", "wasmark rollback ¤ --to 1")
	o.does("resume ¤").has("resumed under revision 1, since revision 2 could not take over")
	o.exits(1, "plugin delete scaled@1.10").has("in use by the checkpoint of ¤")
	o.does("rollback ¤ --to 1 --wait").has("open windows kept")

	tenfold := o.piping(scaledBy("scaled@2", "10"))
	tenfold.exits(1, "diff -f -").has("would try to migrate")
	tenfold.does("apply -f - --wait").has("takes over if its plugin can migrate", "1 pipeline running")
	o.does("publish ¤.a 3 11")
	o.wantResults("¤", "[0,10)=30")

	var first struct {
		Digest string
		Bytes  uint64
	}
	o.does("plugin inspect scaled@1.10 --json").decode(&first)
	o.exits(1, "plugin delete "+first.Digest).has("delete it by that name")
	client := harness.Connect(t, host.NATS)
	before := client.Info("WASMARK_OBJECTS").State.Bytes
	o.does("plugin delete scaled@1.10").is("scaled@1.10 deleted")
	if after := client.Info("WASMARK_OBJECTS").State.Bytes; after > before-first.Bytes/2 {
		t.Errorf("the objects take %d bytes, and took %d with the plugin", after, before)
	}
	o.does("plugin list").has("!scaled@1.10", "scaled@2")
	o.exits(1, "rollback ¤").has("has been deleted: push it again")
	o.exits(1, "plugin push other.wasm").has("a version never changes")

	// A file is read by the client, and pinned: the pipeline outlives it and the host.
	o.piping(scaledBy("./plugin.wasm", "10")).does("apply -f - --wait")
	o.does("plugin list").has("(no name)", first.Digest[:19])
	o.piping(scaledBy(first.Digest, "10")).exits(1, "diff -f -").has("keep its open windows")
	path := filepath.Join(o.dir, "plugin.wasm")
	status, body := request(t, "PUT", "http://"+host.Listen+"/v1/pipelines/p", map[string]string{"spec": o.own(scaledBy(path, "10"))})
	if status != 422 || !strings.Contains(body, "a host reads no file for a caller") {
		t.Errorf("a path on the host's machine got %d %s", status, body)
	}
	harness.Must(t, "remove the plugin", os.Remove(path))
	host.Restart()
	o.does("publish ¤.a 21")
	o.wantResults("¤", "[0,10)=30", "[10,20)=10")
}
