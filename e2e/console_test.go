package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/browser"
	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	consoleAdmin, consoleReader = "console-admin-token", "console-reader-token"
	// markup stands wherever a user's text can.
	markup = `<img src=x onerror=alert(1)>`
)

// consoleWorld has a chain with a cycle at its start and a wide fan at its end.
func consoleWorld() string {
	documents := []string{`name: count
description: MARKUP
owner: MARKUP
labels: {team: 東京}
sla: {freshness: 1m}
sources: [{stream: IN}]
plugin:
  ref: builtin:stats
  config: {time: t, key: k, aggregates: {n: count}}
watermark: {partition_by: "token:2", partitions: [east, west]}
window: {type: tumbling, size: 10s}
sink: {stream: OUT, subject: "out.count.{key}"}`, `name: another
sources: [{stream: IN, subjects: [in.none]}]
plugin:
  ref: builtin:stats
  config: {time: t, aggregates: {n: count}}
window: {type: tumbling, size: 10s}
sink: {stream: ELSE, subject: else}`,
		"system: db-eu\ntype: database\nreads: [{system: db-us}]\nwrites: [{stream: IN}]",
		"system: db-us\ntype: database\nreads: [{system: db-eu}]",
		"system: MARKUP\ntype: table\nowner: analytics\ncontact: MARKUP\nlogic: MARKUP\nreads: [{pipeline: count}]",
	}
	for i := range 20 {
		documents = append(documents, fmt.Sprintf("system: board-%02d\ntype: dashboard\nowner: retail\nreads: [{system: MARKUP}]", i))
	}
	return strings.ReplaceAll(strings.Join(documents, "\n---\n"), "MARKUP", `"`+markup+`"`)
}

// consoleTest is one step of TestConsole. The steps share a host and a browser.
type consoleTest struct {
	browser.Page
	*testing.T
	url    string
	client *harness.Client
	host   *harness.Host
	// brokerLink lies between the host and its broker.
	brokerLink *harness.Proxy
}

type consoleStep struct {
	name string
	run  func(consoleTest)
}

func TestConsole(t *testing.T) {
	t.Parallel()
	if browser.Path() == "" && os.Getenv("CI") == "" {
		t.Skip("the console's tests need chromium on PATH")
	}
	tab := browser.Start(t)
	server := harness.NATS(t)
	brokerLink := harness.StartProxy(t, server.URL())
	host := harness.NewHost(t, []string{"WASMARK_API_ADMIN_TOKEN=" + consoleAdmin, "WASMARK_API_READ_TOKEN=" + consoleReader})
	host.Restart("--nats", brokerLink.URL())
	client := harness.Connect(t, server.URL())
	client.CreateStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}})
	marked := func(second int) string { return fmt.Sprintf(`{"t":%d,"k":%q}`, second, markup) }
	client.Publish("in.east", marked(1), marked(12), marked(25), marked(35))
	client.Publish("in.west", marked(14), marked(2), markup)

	run := func(steps []consoleStep) {
		for _, step := range steps {
			if !t.Run(step.name, func(t *testing.T) {
				c := consoleTest{tab.Page(t), t, "http://" + host.Listen, client, host, brokerLink}
				step.run(c)
				c.noMarkup()
			}) {
				t.FailNow()
			}
		}
	}
	setup := consoleTest{T: t, client: client, host: host}

	// These go on in one tab, each from where the last has left it.
	setup.apply(consoleWorld())
	run([]consoleStep{
		{"asks for a token", consoleTest.tokens},
		{"searches and draws", consoleTest.searchAndDraw},
		{"shows details", consoleTest.details},
		{"says what holds time back", consoleTest.pipeline},
		{"pauses and resumes", consoleTest.fleet},
		{"uploads", consoleTest.upload},
		{"fits a phone in the dark", consoleTest.narrow},
	})
	tab.Page(t).Open("about:blank")

	// Each of these opens tabs of its own.
	setup.startLiveWorld()
	run([]consoleStep{
		{"opens on the newest results", consoleTest.newestResults},
		{"accounts for every result", consoleTest.resultGaps},
		{"reads late and rejected records from the sink", consoleTest.keptRecords},
		{"resumes one pipeline on a double click", consoleTest.doubleClick},
		{"pauses a pipeline that has no host", consoleTest.pauseWithoutHost},
		{"finds out what came of a lost reply", consoleTest.lostReply},
		{"says why a resume fails", consoleTest.resumeNeedsForce},
		{"names an upload after its file", consoleTest.uploadName},
		{"says why a file is no module", consoleTest.uploadSize},
		{"keeps the selection in the search", consoleTest.searchSelection},
		{"agrees on who uses a plugin", consoleTest.usedBy},
		{"tells clusters apart", consoleTest.clusters},
		{"lists a stalled partition as trouble", consoleTest.stalledPartition},
		{"shows the slowest keys, and tables", consoleTest.keysAndTables},
		{"looks up a key", consoleTest.keySearch},
		{"shows what a plugin prints", consoleTest.pluginLog},
		{"keeps seven tabs live", consoleTest.sevenTabs},
		{"warns of a frozen host on every page", consoleTest.frozenHost},
		{"warns of a host without its broker", consoleTest.hostWithoutBroker},
		{"keeps the warning through a restart", consoleTest.restart},
	})
}

// command runs wasmark against the host, with the admin token.
func (c consoleTest) command(args ...string) {
	c.Helper()
	cmd := harness.Command(c.T, harness.Binary(c.T), append(args, "--host", c.host.Listen)...)
	cmd.Env = append(cmd.Env, "WASMARK_API_TOKEN="+consoleAdmin)
	if out := harness.Finish(c.T, cmd); out.Code != 0 {
		c.Fatalf("wasmark %v: %+v", args, out)
	}
}

func (c consoleTest) apply(documents string) {
	c.Helper()
	c.command("apply", "-f", harness.File(c.T, "world.yaml", documents))
}

// newTab opens a page of the console in another tab, signed in as the admin.
func (c consoleTest) newTab(fragment string) consoleTest {
	c.Helper()
	c.Page = c.NewTab(c.T)
	c.Do(chromedp.Navigate(c.url + "/#/" + fragment))
	c.See("#token:focus")
	browser.Eval[any](c.Page, fmt.Sprintf(`document.querySelector("#token").value = %q`, consoleAdmin))
	c.Type(kb.Enter)
	c.See(`button[aria-label="Sign out"]`)
	return c
}

// visit follows a link within the console.
func (c consoleTest) visit(fragment string) {
	c.Helper()
	c.noMarkup()
	browser.Eval[string](c.Page, fmt.Sprintf("location.hash = %q", "#/"+fragment))
}

func (c consoleTest) noMarkup() {
	c.Helper()
	if browser.Eval[bool](c.Page, `!!document.querySelector("[onerror]")`) {
		c.Error("a user's text has become an element")
	}
}

func (c consoleTest) tokens() {
	c.Open(c.url + "/#/pipelines")
	c.See("#token:focus")
	c.Type("wröng" + kb.Enter)
	c.See("[role=alert]", "does not know that token")
	c.Do(chromedp.Reload())
	c.See("#token:focus")
	c.Type(consoleReader + kb.Enter)
	c.See(`button[aria-label="Pause count"]:disabled`)
	c.Click(`button[aria-label="Sign out"]`)
	c.See("#token:focus")
	c.Type(consoleAdmin + kb.Enter)
	c.See(`button[aria-label="Pause count"]:enabled`)

	refusal := browser.Eval[string](c.Page, `try { document.createElement("p").innerHTML = "<b>"; "none" } catch (e) { e.name }`)
	if refusal != "TypeError" {
		c.Fatalf("the page's policy lets a script write markup: its refusal is %s", refusal)
	}
	c.ExpectError("TrustedHTML")
}

func (c consoleTest) searchAndDraw() {
	c.Type("/" + kb.Backspace + "db-") // chromedp types a character even if the page has taken its key
	c.See("#hits:not([aria-busy=true]) [role=option]", "db-eu")
	c.Type(kb.ArrowDown)
	c.See("[role=option][aria-selected=true]", "db-us")
	c.Type(strings.Repeat(kb.Backspace, 3) + "東京")
	c.See("[role=option]", "count", "team=東京")
	c.Type(kb.Enter)
	c.See(".node.chosen", "count", markup, "SLA missed")
	for _, name := range []string{"db-us", "db-eu", "IN", "board-00"} {
		c.See(".node", name)
	}
	c.Until(browser.All(".wire.cycle") + ".length == 2")
	c.Until(`[...document.querySelectorAll(".node, .edge-label, .more-link")].map(e => e.getBoundingClientRect()).every((a, i, all) =>
		all.slice(0, i).every(b => a.right <= b.left || b.right <= a.left || a.bottom <= b.top || b.bottom <= a.top))`)

	c.Click(".more-link", "12 more")
	c.See(".node", "board-19")
	c.Do(chromedp.Reload())
	c.See(".node", "board-19")
	c.Do(chromedp.NavigateBack())
	c.See(".more-link", "12 more")
}

func (c consoleTest) details() {
	c.Click(".node", "db-us")
	c.See(".panel h2", "db-us")
	c.Click(".node.chosen")
	c.See(".panel h2", "count")
	c.See(".panel .owners li", "analytics", markup)
	c.See(".panel .owners li", "retail", "20")
	c.See(".panel .facts", "builtin:stats")
	c.See(".panel pre", "size: 10s")

	c.Type(kb.Escape)
	c.See(".lineage:has(.panel[hidden])")
	c.Type(kb.ArrowLeft + kb.ArrowUp)
	c.See(".surface > :focus:not(.chosen)")

	c.Click(`.edge-label.measured[aria-label^="IN to count"]`, "/s")
	c.See(".panel h2", "IN → count")
}

func (c consoleTest) pipeline() {
	c.Click(".panel a", "Open the pipeline")
	c.See(".lane.holds", "west", "Holds time back")
	c.See("[data-topic=why]", `Partition "west" has held the watermark back`)
	c.Until(browser.All(".window.next") + ".length == 1 && " + browser.All(".window.open") + ".length == 2")
	c.See(".results tr", "1970-01-01 00:00:00", markup, `{"n":1}`)

	c.client.Publish("in.west", eventsAt(21)...)
	c.See(".results tr", "1970-01-01 00:00:10", markup, `{"n":2}`)
	c.Until(browser.All(".chart .line") + `.filter(e => e.getAttribute("d").includes("L")).length == 5`)

	c.Click(".tabs a", "Late")
	c.See(".samples pre", `"t":2`, markup)
	c.Click(".tabs a", "Rejected")
	c.Until(browser.All(".samples pre") + ".some(e => e.textContent == '" + markup + "')")
	c.noMarkup()
	c.Click(".tabs a", "Spec")
	c.See(".spec", "partition_by", markup)
}

func (c consoleTest) fleet() {
	c.visit("pipelines")
	c.See("tbody tr:first-child", "count", "SLA missed", markup)
	c.See("tbody tr:last-child", "another")
	c.Click(`button[aria-label="Pause count"]`)
	c.See("dialog .owners", "retail")
	c.Click("dialog button", "Pause")
	c.See("tbody tr", "count", "Paused")
	c.See(`button[aria-label="Resume count"]:focus`)
	c.Type(kb.Enter)
	c.See("tbody tr:first-child", "count", "Running")

	c.Click("#filter")
	c.Type("ANOTH")
	c.See("tbody tr:only-child", "another")
	c.Until(`location.hash == "#/pipelines?q=ANOTH"`)
}

func (c consoleTest) upload() {
	c.visit("plugins")
	c.See("tbody tr", "builtin:stats", "2 pipelines")
	c.chooseFile(harness.File(c.T, "mine.wasm", markup))
	c.Click("#version")
	c.Type("1.0.0" + kb.Enter)
	c.See(".outcome .failing", "mine@1.0.0 is refused")
	c.ExpectError("422")

	c.chooseFile(filepath.Join(harness.Root(c.T), "plugins", "stats.wasm"))
	c.Click("button", "Upload")
	c.See("tbody tr[aria-current]", "stats@1.0.0")
	c.See(".inspection", "stats@1.0.0", "cumulative and session")
}

func (c consoleTest) chooseFile(path string) {
	c.Helper()
	c.Do(chromedp.SetUploadFiles(chromedp.CSS("#module"), []string{path}))
}

func (c consoleTest) narrow() {
	c.Do(chromedp.EmulateViewport(360, 740))
	background := "getComputedStyle(document.body).backgroundColor"
	before := browser.Eval[string](c.Page, background)
	c.Click(`button[aria-label="Switch between light and dark"]`)
	c.Until(fmt.Sprintf("%s != %q", background, before))
	for fragment, content := range map[string]string{
		"pipelines": ".fleet", "pipelines/count": ".results", "plugins": "tbody", "lineage?node=stream:IN&show=stream:IN": ".panel h2",
	} {
		c.visit(fragment)
		c.See(content)
		if width := browser.Eval[int](c.Page, "document.documentElement.scrollWidth"); width > 360 {
			c.Errorf("%s is %d pixels wide", fragment, width)
		}
	}
}
