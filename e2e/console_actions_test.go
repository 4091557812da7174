package e2e

// Steps of TestConsole: an action does what was meant, and the page says what came of it.

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/browser"
	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func (c consoleTest) doubleClick() {
	c.command("pause", "twin-a", "twin-b")
	c = c.newTab("pipelines?group=paused&q=twin")
	c.See(`button[aria-label="Resume twin-b"]`)
	c.recordRequests()
	x, y := c.Click(`button[aria-label="Resume twin-a"]`)
	c.Until(fmt.Sprintf(`document.elementFromPoint(%f, %f).closest("button")?.ariaLabel == "Resume twin-b"`, x, y))
	c.Do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	resumed := browser.Eval[[]string](c.Page, `requests.filter(r => r.endsWith("/resume"))`)
	if !slices.Equal(resumed, []string{"v1/pipelines/twin-a/resume"}) {
		c.Errorf("the page has sent %q", resumed)
	}
}

func (c consoleTest) pauseWithoutHost() {
	c.applyWithoutHost("unplaced")
	c = c.newTab("pipelines/unplaced")
	c.See("h1 + .badge", "Waiting")
	c.Click("button", "Pause")
	c.Click("dialog button", "Pause")
	c.See("h1 + .badge", "Paused")
	c.Click("button", "Resume")
	c.See("h1 + .badge", "Waiting")
}

func (c consoleTest) applyWithoutHost(names ...string) {
	c.Helper()
	var documents strings.Builder
	for _, name := range names {
		documents.WriteString(livePipeline(name, noHostFits))
	}
	c.apply(documents.String())
}

func (c consoleTest) lostReply() {
	c.apply(livePipeline("unanswered"))
	proxy := c.startProxy()
	c = proxy.newTab("pipelines/unanswered")
	pause := func() {
		c.Click(`button[aria-label="Pause unanswered"]`)
		c.Click("dialog button", "Pause")
	}

	c.See("h1 + .badge", "Running")
	proxy.cut()
	pause()
	c.See("dialog", "It is not known whether unanswered has paused")
	proxy.heal()
	c.See("dialog", "unanswered has not paused", "still running")
	c.Click("dialog button", "Close")

	proxy.loseReplies("/pause")
	pause()
	c.See("dialog", "The request did arrive, and the pipeline is paused")
}

func (c consoleTest) resumeNeedsForce() {
	source := jetstream.StreamConfig{Name: "LOST", Subjects: []string{"lost.>"}}
	c.client.CreateStream(source)
	c.client.Publish("lost.halted.x", eventsAt(1, 12)...)
	c.apply(strings.NewReplacer("LIVE", "LOST", "live.", "lost.").Replace(livePipeline("halted")))
	c = c.newTab("pipelines/halted")
	c.See(".tabs a", "Results1")
	c.command("pause", "halted")
	c.client.DeleteStream("LOST")
	c.client.CreateStream(source)

	// The first resume finds the loss, and the second is of a pipeline that has stopped over it.
	for _, state := range []string{"Paused", "Stopped"} {
		c.See("h1 + .badge", state)
		c.Click("button", "Resume")
		c.See("dialog", "halted could not resume", "LOST", "--force")
		c.Click("dialog button", "Close")
	}
}

func (c consoleTest) uploadName() {
	c = c.newTab("plugins")
	wantName := func(name string) { c.Until(fmt.Sprintf(`document.querySelector("#name").value == %q`, name)) }
	c.Click("#name")
	c.Type("typed")
	c.chooseFile(filepath.Join(harness.Root(c.T), "plugins", "stats.wasm"))
	c.Click("#version")
	c.Type("2" + kb.Enter)
	c.See(".outcome", "typed@2 is stored")
	for _, name := range []string{"second", "third"} {
		c.chooseFile(harness.File(c.T, name+".wasm", "some bytes"))
		wantName(name)
	}
}

func (c consoleTest) uploadSize() {
	c = c.newTab("plugins")
	c.Click("#version")
	c.Type("1")
	for size, cause := range map[int64]string{0: "mine.wasm is empty", 32<<20 + 1: "has 33,554,433 bytes, and the limit is 33,554,432"} {
		path := harness.File(c.T, "mine.wasm", "")
		harness.Must(c.T, "size the file", os.Truncate(path, size))
		c.chooseFile(path)
		c.Click("button", "Upload")
		c.See(".outcome .failing", cause)
	}
}

func (c consoleTest) searchSelection() {
	proxy := c.startProxy()
	c = proxy.newTab("plugins")
	const selected = "[role=option][aria-selected=true]"

	release := proxy.hold("/search")
	c.Click("#search")
	c.Type("board" + kb.ArrowDown)
	release()
	c.See(".hits", "12 of 20")
	c.See(selected, "board-01")

	release = proxy.hold("/search")
	c.Type("-0" + kb.ArrowDown + kb.ArrowDown)
	c.See(selected, "board-02")
	release()
	c.See(".hits", "10 of 10")
	c.See(selected, "board-02")
}

func (c consoleTest) usedBy() {
	c = c.newTab("plugins")
	c.Click("tbody a")
	c.See(".inspection", "Used by", "wide")
	var names []string
	for i := range 12 {
		names = append(names, fmt.Sprintf("zz-%02d", i))
	}
	c.applyWithoutHost(names...)
	// The panel has to have them by the time the list has.
	users := browser.Eval[int](c.Page, fmt.Sprintf(`fetch("v1/pipelines", {headers: {Authorization: "Bearer %s"}}).then(r => r.json()).then(l => l.pipelines.length)`, consoleAdmin))
	c.See("tr[aria-current]", fmt.Sprint(users, " pipelines"))
	if listed := browser.Eval[int](c.Page, browser.All(".inspection a")+".length"); listed != users {
		c.Errorf("the list has %d users, and the panel %d", users, listed)
	}
	c.Click(".inspection summary", fmt.Sprintf("and %d more", users-20))
	c.See(".inspection a", "zz-11")
}

func (c consoleTest) clusters() {
	const name = "orders_by_customer_and_region_daily"
	system := func(cluster string) string {
		return fmt.Sprintf("---\nsystem: %s\ncluster: %s\ntype: table\nreads: [{pipeline: steady}]\n", name, cluster)
	}
	c.apply(system("eu") + system("us"))
	c = c.newTab("lineage?node=pipeline:steady&show=pipeline:steady")
	for _, cluster := range []string{"@eu", "@us"} {
		// The browser finds at a point only what is painted there, and not what an ellipsis has replaced.
		c.Until(browser.All(".node small", cluster) + `.some(e => {
			const r = e.getBoundingClientRect();
			return document.elementFromPoint(r.right - 2, r.y + r.height / 2) == e;
		})`)
		c.See(".downstream a", name+cluster)
	}
}
