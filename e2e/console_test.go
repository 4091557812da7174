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

// consoleTest is one step of TestConsole. The steps share a host and a tab.
type consoleTest struct {
	browser.Page
	*testing.T
	url    string
	client *harness.Client
}

func TestConsole(t *testing.T) {
	t.Parallel()
	if browser.Path() == "" && os.Getenv("CI") == "" {
		t.Skip("the console's tests need chromium on PATH")
	}
	tab := browser.Start(t)
	host := harness.NewHost(t, []string{"WASMARK_API_ADMIN_TOKEN=" + consoleAdmin, "WASMARK_API_READ_TOKEN=" + consoleReader})
	host.Restart(harness.File(t, "world.yaml", consoleWorld()))
	client := harness.Connect(t, host.NATS)
	client.CreateStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.>"}})
	marked := func(second int) string { return fmt.Sprintf(`{"t":%d,"k":%q}`, second, markup) }
	client.Publish("in.east", marked(1), marked(12), marked(25), marked(35))
	client.Publish("in.west", marked(14), marked(2), markup)

	for _, step := range []struct {
		name string
		run  func(consoleTest)
	}{
		{"asks for a token", consoleTest.tokens},
		{"searches and draws", consoleTest.searchAndDraw},
		{"shows details", consoleTest.details},
		{"says what holds time back", consoleTest.pipeline},
		{"pauses and resumes", consoleTest.fleet},
		{"uploads", consoleTest.upload},
		{"fits a phone in the dark", consoleTest.narrow},
		{"keeps the page through an outage", func(c consoleTest) {
			c.visit("pipelines")
			c.See("tbody tr", "another")
			host.Stop()
			c.See(".outage", "does not answer")
			c.See("tbody tr", "another")
			host.Restart()
			c.Until(`!document.querySelector(".outage").textContent`)
			c.ExpectError("Failed to load resource")
		}},
	} {
		if !t.Run(step.name, func(t *testing.T) {
			c := consoleTest{tab.Page(t), t, "http://" + host.Listen, client}
			step.run(c)
			c.noMarkup()
		}) {
			return
		}
	}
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
	c.See("[role=option]", "db-eu")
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
	choose := func(path string) { c.Do(chromedp.SetUploadFiles(chromedp.CSS("#module"), []string{path})) }
	choose(harness.File(c.T, "mine.wasm", markup))
	c.Click("#version")
	c.Type("1.0.0" + kb.Enter)
	c.See(".outcome .failing", "mine@1.0.0 is refused")
	c.ExpectError("422")

	choose(filepath.Join(harness.Root(c.T), "plugins", "stats.wasm"))
	c.Click("button", "Upload")
	c.See("tbody tr[aria-current]", "mine@1.0.0")
	c.See(".inspection", "mine@1.0.0", "sliding and session")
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
