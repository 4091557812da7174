package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestCommands(t *testing.T) {
	t.Parallel()
	eachOperator(t, harness.Serve(t), map[string]func(operator){
		"lastwindow": statusSaysWhyTheLastWindowIsOpen,
		"holder":     statusNamesWhatHoldsTheWatermark,
		"newcomer":   aNewcomerIsToldEachNextStep,
		"changes":    applyKeepsStateOrRefuses,
		"chain":      aChainIsAppliedResetAndDeletedInOrder,
		"prune":      pruneDeletesOnlyWhatIsLabelled,
		"rollback":   rollbackAndPreconditions,
		"pause":      pauseHoldsUntilResume,
		"homeless":   aPipelineWithoutAHostIsPausedResumedAndDeleted,
		"ended":      aCompletePipelineIsNotCalledRunning,
		"redrive":    redriveCountsEachRecordOnce,
		"capture":    aCaptureFeedsReplayAndPublish,
		"files":      publishReadsFiles,
		"live":       tailFollowsFromNow,
	})
}

func statusSaysWhyTheLastWindowIsOpen(o operator) {
	o.start(counting("", "sla: {freshness: 1m}"), `{"t":3}`, "\x1b[2J")
	status := o.sees("status ¤", "2 read = 1 aggregated + 0 skipped + 0 late + 1 rejected")
	status.has("Missed", `\u001b[2J`, "!\x1b")
	status.text = strings.Join(strings.Split(status.text, "\n")[:5], "\n")
	status.has("¤ is running", "[1970-01-01T00:00:00Z, 1970-01-01T00:00:10Z) is still open", "7s short",
		"waits for an event at 1970-01-01T00:00:10Z or later", "set `watermark.advance_on_silence")
	var asJSON struct {
		Explanation []struct{ Topic, Text string }
	}
	o.does("status ¤ --json").decode(&asJSON)
	status.has(asJSON.Explanation[1].Text)
	o.does("tail ¤ --no-follow").is()

	// The advice works, and the window fires once.
	o.does("publish ¤.a", `{"t":9.9}`)
	o.piping(counting("", "watermark: {advance_on_silence: 100ms}")).does("apply -f - --wait").has("¤ configured (revision 2, open windows kept)")
	o.sees("status ¤", "No window is open")
	o.does("pause ¤")
	o.does("resume ¤")
	o.wantResults("¤", "[0,10)=2")
}

func statusNamesWhatHoldsTheWatermark(o operator) {
	o.start(counting("", "watermark: {partition_by: 'token:2', partitions: [a, b]}")+"---\n"+summing, `{"t":3}`, `{"t":25}`)
	o.sees("status ¤", "2 read").has(`Partition "b" holds the watermark back: it has sent nothing`, "watermark.idle_timeout", "<- holds the watermark")
	o.does("status ¤-sum").has("Upstream pipeline ¤ holds the watermark back", `In ¤: Partition "b"`)
	o.does("publish ¤.b", `{"t":4}`)
	o.sees("status ¤", "3 read").has(`Partition "b" has held the watermark back`, "its own is 1970-01-01T00:00:04Z")
	o.does("publish ¤.b", `{"t":21}`)
	o.wantResults("¤-sum", "[0,20)=2")
}

func aNewcomerIsToldEachNextStep(o operator) {
	o.piping(counting("{stream: ¤}", "{stream: ¤-in, subjects: [¤.*]}")).does("apply -f -").is("¤ created")
	o.sees("status ¤", "is waiting", "wasmark publish ¤.x PAYLOAD --create-stream ¤-in")
	o.piping(counting("{stream: ¤}", "{stream: ¤-in, subjects: [¤.*]}")).exits(1, "apply -f - --wait --timeout 10ms").has("¤ unchanged", "the stream does not exist")
	o.exits(1, "publish ¤.a {}").has("no stream takes the subject ¤.a", "--create-stream ¤-in")
	o.does("publish ¤.a {} --create-stream ¤-in").is("created stream ¤-in for ¤.*", "stored 1 message in ¤-in")
	o.sees("status ¤", "No record has given an event yet", `field "t" is missing`)
	o.exits(1, "tail ¤ --rejected").has("no `rejected.subject`")
	o.exits(1, "redrive ¤").has("no `rejected.subject`")
	o.exits(1, "status ¤r").has("did you mean ¤?")
	o.exits(2, "publish _wasmark.WASMARK_CONTROL.spec.¤ {}").has("reserved")
	o.does("__complete status newc").has("¤\n", "!chain")
	o.with("WASMARK_HOST="+harness.FreeAddress(o.t)).exits(1, "list").has("no host answers", "wasmark serve")
}

func applyKeepsStateOrRefuses(o operator) {
	o.piping(counting()).exits(1, "diff -f -").has("+name: ¤", "¤ would be created")
	o.exits(1, "status ¤")
	o.start(counting(), `{"t":1}`, `{"t":11}`)
	o.wantResults("¤", "[0,10)=1")
	o.piping(counting("", "# a comment")).does("diff -f -").is()
	o.piping(counting("10s", "10000ms")).does("apply -f -").is("¤ unchanged")

	owned := o.piping(counting("", "owner: me"))
	owned.exits(1, "diff -f -").has("+owner: me", "keep its open windows")
	owned.does("apply -f - --wait").has("¤ configured")
	o.does("publish ¤.a", `{"t":21}`)
	o.wantResults("¤", "[0,10)=1", "[10,20)=1")

	wider := o.piping(counting("10s", "20s"))
	wider.exits(1, "diff -f -").has("-  size: 10s", "+  size: 20s", "would be refused", "--reset")
	wider.exits(1, "apply -f -").has("standard input:6:", "the window has changed", "--reset")
	o.piping(counting("n: count", "n: cont")).exits(2, "diff -f -").has("standard input:5:37:", "count")
	o.piping(counting("¤-out", "WASMARK")).exits(1, "apply -f -").has("standard input:7:16:", "the hosts use the name")
	wider.exits(1, "diff -f - --reset").has("would drop its open windows")
	wider.does("apply -f - --reset --wait").has("¤ reset (generation 2)")
	o.wantResults("¤", "[0,10)=1", "[10,20)=1", "[0,20)=2")

	var second struct{ Arrival string }
	said{o, strings.Split(o.does("tail --stream ¤ --no-follow --json").text, "\n")[1]}.decode(&second)
	wider.does("apply -f - --reset --from " + second.Arrival)
	o.wantResults("¤", "[0,10)=1", "[10,20)=1", "[0,20)=2", "[0,20)=1")
}

func aChainIsAppliedResetAndDeletedInOrder(o operator) {
	o.dir = o.t.TempDir()
	write := func(name, text string) {
		harness.Must(o.t, "write "+name, os.WriteFile(filepath.Join(o.dir, name), []byte(o.own(text)), 0o600))
	}
	write("a.yaml", summing)
	write("b.yaml", counting("n: count", "n: cont"))
	o.exits(1, "apply -f .").has("b.yaml:5:", "¤-sum is left as it is")
	write("b.yaml", counting("", "late: {allowed: 1s}"))
	o.exits(1, "apply -f .").has("a.yaml:2:", "emit.mode: final", "!created")
	write("b.yaml", counting("stream: ¤}", "pipeline: ¤-sum}"))
	o.exits(1, "validate .").has("would feed itself")
	write("b.yaml", counting())
	o.exits(2, "diff -f a.yaml").has("there is no pipeline named ¤")
	o.exits(1, "diff -f .").has("¤-sum would be created")
	o.does("publish ¤.a --create-stream ¤", `{"t":1}`, `{"t":21}`)
	o.does("apply -f . --wait").is("¤ created", "¤-sum created", "2 pipelines running")
	o.wantResults("¤-sum", "[0,20)=1")

	o.exits(1, "apply -f b.yaml --reset").has("read by ¤-sum", "--cascade")
	o.piping(counting("", "late: {allowed: 1s}")).exits(1, "apply -f - --reset --cascade").has("emit.mode: final")
	o.does("apply -f b.yaml --reset --cascade --wait").is("¤ reset (generation 2), and with it ¤-sum", "2 pipelines running")
	o.does("tail ¤-sum -n 2").has(`"generation":2`)

	o.exits(1, "delete ¤").has("read by ¤-sum")
	o.does("delete ¤ ¤-sum").is("¤-sum deleted", "¤ deleted")
	o.does("list").has("!¤")
	o.does("apply -f b.yaml --wait --json").has(`"outcome":"created"`, `"generation":3`)
	o.exits(1, "rollback ¤").has("no such revision")
}

func pruneDeletesOnlyWhatIsLabelled(o operator) {
	labelled := func(name, team string) string {
		return counting("name: ¤", "name: ¤-"+name, "", "labels: {team: "+team+"}") + "---\n"
	}
	o.piping(labelled("kept", "¤") + labelled("gone", "¤") + labelled("theirs", "other")).does("apply -f -")
	o.does("list -l team=¤").has("¤-kept", "¤-gone", "!¤-theirs")
	kept := o.piping(labelled("kept", "¤"))
	kept.exits(2, "apply -f - --prune").has("-l team=")
	kept.exits(1, "diff -f - --prune -l team=¤").has("¤-gone would be pruned")
	o.piping(strings.Replace(labelled("kept", "¤"), "10s", "5s", 1)).exits(1, "apply -f - --prune -l team=¤").has("!pruned")
	kept.does("apply -f - --prune -l team=¤").is("¤-kept unchanged", "¤-gone pruned")
	o.does("list").has("¤-kept", "!¤-gone", "¤-theirs")
}

func rollbackAndPreconditions(o operator) {
	o.start(counting("", "owner: first"), `{"t":1}`)
	o.piping(counting("", "owner: second")).does("apply -f - --if-revision 1")
	o.piping(counting("", "owner: third")).exits(1, "apply -f - --if-revision 1").has("is at revision 2", "someone else")
	o.piping(counting()).exits(1, "apply -f - --if-revision 0")
	o.exits(1, "delete ¤ --if-revision 1")
	o.does("rollback ¤ --wait").has("¤ configured (revision 3, open windows kept)")
	o.does("history ¤").has("\n1 ", "\n3 ", "owner")
	o.piping(o.does("history ¤ --revision 1").text).does("apply -f -").is("¤ unchanged")

	o.piping(counting("10s", "20s")).does("apply -f - --reset")
	o.exits(1, "rollback ¤ --to 2").has("revision 2 of ¤", "--reset")
	o.does("rollback ¤ --to 2 --reset --wait")
	o.does("status ¤").has("second", "generation 3")
}

func pauseHoldsUntilResume(o operator) {
	o.start(counting(), `{"t":1}`)
	o.sees("status ¤", "1 read")
	o.does("pause ¤").is("¤ paused")
	o.does("publish ¤.a", `{"t":2}`, `{"t":11}`)
	o.piping(counting("", "owner: me")).exits(1, "apply -f - --wait").has("¤ configured", "takes effect when it is resumed", "not running revision 2: it is paused")
	o.does("status ¤").has("still open", "wasmark resume ¤", "1 read")
	o.exits(1, "resume ¤ --force").has("nothing to force", "apply the fix, which goes on with the open windows")
	o.does("resume ¤").is("¤ resumed")
	o.wantResults("¤", "[0,10)=2")
}

func aPipelineWithoutAHostIsPausedResumedAndDeleted(o operator) {
	o.piping(counting("", "placement: {tier: none}")).does("apply -f -")
	o.does("pause ¤").is("¤ paused")
	o.does("status ¤ --json").has(`"state":"paused"`)
	o.does("resume ¤").has("¤ resumed, and is waiting to find a host")
	o.does("delete ¤").is("¤ deleted")
	o.exits(1, "status ¤")
}

func aCompletePipelineIsNotCalledRunning(o operator) {
	ended := o.piping(counting("stream: ¤}", "stream: ¤, until: 2020-01-01T00:00:00Z}"))
	o.start(ended.input, `{"t":1}`)
	o.sees("status ¤ --json", `"state":"complete"`)
	ended.does("apply -f - --wait").is("¤ unchanged", "1 pipeline complete")
}

func TestAResetWarnsOfWhatTheSourceHasShed(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	harness.Connect(t, server.URL()).CreateStream(jetstream.StreamConfig{Name: "short", Subjects: []string{"short.*"}, MaxMsgs: 2})
	o := newOperator(t, harness.Serve(t, "--nats", server.URL()), "short").piping(counting())
	o.does("publish ¤.a", `{"t":1}`, `{"t":2}`)
	o.does("apply -f -")
	o.exits(1, "diff -f - --reset").has("!warning")

	o.does("publish ¤.a", `{"t":3}`)
	const warning = "warning: ¤: stream ¤ no longer holds the messages that it stored before"
	o.exits(1, "diff -f - --reset").has(warning, "partial")
	o.does("apply -f - --reset").has(warning, "¤ reset (generation 2)")
}

// misread is counting with a time format that rejects RFC 3339, and mended is the same without.
var (
	misread = counting("time: t", "time: t, time_format: unix_s", "", "rejected: {subject: rejected.¤}")
	mended  = counting("", "rejected: {subject: rejected.¤}")
)

func redriveCountsEachRecordOnce(o operator) {
	o.start(misread, `{"t":1}`, `{"t":"1970-01-01T00:00:02Z"}`, `{"t":11}`, `{"t":"1970-01-01T00:00:12Z"}`, `{}`)
	o.does("tail ¤ --rejected -n 3").has("¤ #2: ", `{"t":"1970-01-01T00:00:12Z"}`)
	o.piping(mended).does("apply -f - --wait")
	o.does("redrive ¤").is("¤ redrove 3 records: 1 aggregated, 0 skipped, 1 late, 1 rejected again")
	o.does("tail ¤ --rejected -n 4")
	o.does("redrive ¤").is("¤ redrove 1 record: 0 aggregated, 0 skipped, 0 late, 1 rejected again")
	o.does("publish ¤.a", `{"t":21}`)
	o.wantResults("¤", "[0,10)=1", "[10,20)=2")
	if n := strings.Count(o.does("tail --stream ¤ --no-follow").text, "\n"); n != 6 {
		o.t.Errorf("the source holds %d messages, and 6 were published", n)
	}
}

func TestRedriveThroughCrashes(t *testing.T) {
	t.Parallel()
	host := harness.Serve(t)
	o := newOperator(t, host, "p")
	const records = 3000
	o.does("publish ¤.a --create-stream ¤", `{"t":1}`)
	o.piping(strings.Repeat(`{"t":"1970-01-01T00:00:02Z"}`+"\n", records)).does("publish ¤.a")
	o.piping(misread).does("apply -f -")
	o.does(fmt.Sprint("tail ¤ --rejected -n ", records))
	o.piping(mended).does("apply -f - --wait")

	// Once as soon as the request is stored, and once when the records are through and not yet in a checkpoint.
	o.run("redrive ¤ --timeout 0s")
	host.Restart()
	o.sees("status ¤", fmt.Sprint(records+1, " aggregated"))
	host.Restart()
	o.sees("status ¤", fmt.Sprint(records+1, " aggregated"))
	o.does("pause ¤")
	o.does("resume ¤")
	o.does("redrive ¤").is("¤ has no rejected records left to redrive")
	o.does("publish ¤.a", `{"t":11}`)
	o.wantResults("¤", fmt.Sprint("[0,10)=", records+1))
}

func aCaptureFeedsReplayAndPublish(o operator) {
	pipeline := counting("time: t", "time: t, key: $header.Shop")
	o.does("publish ¤.a --create-stream ¤ -H Shop:east", `{"t":1}`, "{\"t\":2,\n\"x\":\"\u009b\"}")
	o.does("publish ¤.b -H Shop:west", `{"t":3}`, "\xff\x1b")
	o.piping(pipeline).does("apply -f -")
	capture := o.does("tail --subject ¤.> --raw --no-follow")
	capture.has("!\u009b", "!\x1b")
	o.does("publish ¤.a -H Shop:east", `{"t":11}`)
	replayed := o.piping(capture.text).run("replay", harness.File(o.t, "p.yaml", o.own(pipeline)), "-")
	o.does("tail ¤ -n 2").is(strings.TrimSuffix(replayed.Stdout, "\n"))

	o.piping(capture.text).does("publish -f -").is("stored 4 messages in ¤")
	type message struct {
		Subject, Payload string
		Base64           string `json:"payload_base64"`
		Headers          map[string][]string
	}
	var all []string
	for line := range strings.Lines(o.does("tail --stream ¤ --json --no-follow").text) {
		var m message
		said{o, line}.decode(&m)
		all = append(all, fmt.Sprint(m))
	}
	if len(all) != 9 || fmt.Sprint(all[:4]) != fmt.Sprint(all[5:]) {
		o.t.Errorf("the copies differ from the originals: %q", all)
	}
}

func publishReadsFiles(o operator) {
	// The header's spelling and the decimal commas are read as the pipeline needs them.
	o.piping(counting("n: count", "n: sum(amount)")).does("apply -f -")
	o.sees("status ¤", "is waiting")
	o.does("publish ¤.csv --create-stream ¤ -f", harness.File(o.t, "a.csv", "\ufeffExport\r\nT; Amount\r\n1;2,5\r\n2;3,5\r\n")).has("stored 2 messages")
	o.does("tail --subject ¤.csv --no-follow").is(`¤.csv #1  {"t":1,"amount":2.5}`, `¤.csv #2  {"t":2,"amount":3.5}`)
	o.piping("t,k\n1,a\n2,b,c,d\n").exits(1, "publish ¤.csv").has("record 2", "stored 1 message")
	o.exits(1, "publish ¤.csv").has("holds no records")
	o.piping("{}\n").exits(2, "publish -f -").has("needs a subject")
	o.exits(2, "publish ¤.csv", harness.File(o.t, "a.csv", "t\n1\n")).has("write -f")

	var lines strings.Builder
	const many = 2500
	for i := range many {
		fmt.Fprintf(&lines, "{\"t\":%d}\n", i)
	}
	o.piping(lines.String()).does("publish ¤.many --json").is(fmt.Sprintf(`{"stored":{"¤":%d}}`, many))
	var back strings.Builder
	for line := range strings.Lines(o.does("tail --subject ¤.many --no-follow --json").text) {
		var m struct{ Payload string }
		harness.Must(o.t, "read a line", json.Unmarshal([]byte(line), &m))
		back.WriteString(m.Payload + "\n")
	}
	if back.String() != lines.String() {
		o.t.Errorf("the records came back changed, or in another order")
	}
}

// tailFollowsFromNow also shows that publish does not wait for its input to end.
func tailFollowsFromNow(o operator) {
	o.does("publish ¤.a old --create-stream ¤")
	tail := harness.Command(o.t, harness.Binary(o.t), "tail", "--stream", o.name, "--from", "now", "-n", "1")
	publish := harness.Command(o.t, harness.Binary(o.t), "publish", o.own("¤.a"))
	tail.Env, publish.Env = append(tail.Env, o.env...), append(publish.Env, o.env...)
	var followed strings.Builder
	tail.Stdout = &followed
	notes, err := tail.StderrPipe()
	harness.Must(o.t, "make a pipe", err)
	input, err := publish.StdinPipe()
	harness.Must(o.t, "make a pipe", err)
	harness.Must(o.t, "start tail", tail.Start())
	harness.Must(o.t, "start publish", publish.Start())

	_, err = bufio.NewReader(notes).ReadString('\n')
	harness.Must(o.t, "wait for tail to begin", err)
	fmt.Fprintln(input, `{"t":1}`)
	harness.Must(o.t, "tail", tail.Wait())
	said{o, followed.String()}.is(`¤.a #2  {"t":1}`)
	harness.Must(o.t, "end the input", input.Close())
	harness.Must(o.t, "publish", publish.Wait())
}

func TestAnyHostAnswersForAll(t *testing.T) {
	t.Parallel()
	quiet := harness.Serve(t, "--name", "quiet", "--listen", "off")
	host := harness.Serve(t, "--name", "asked", "--nats", quiet.NATS, "--lease", "1h")
	o := newOperator(t, host, "p")
	o.start(counting()+"---\n"+counting("name: ¤", "name: q"), `{"t":3}`)
	var elsewhere string
	for line := range strings.Lines(o.sees("list", " quiet-", " asked-", "!starting").text) {
		if strings.Contains(line, " quiet-") {
			elsewhere = strings.Fields(line)[0]
		}
	}
	o.sees("status "+elsewhere, "running on host quiet-", "7s short")
	o.does("pause " + elsewhere)
	o.does("status "+elsewhere).has("paused on host quiet-", "1 read")

	third := harness.Serve(t, "--name", "third", "--nats", quiet.NATS)
	host.Kill()
	o = newOperator(t, third, "p")
	o.sees("list", "unknown", "does not answer")
	o.does("status "+map[string]string{"p": "q", "q": "p"}[elsewhere]).has("is unknown", "another takes its pipelines over")
}
