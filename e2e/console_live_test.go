package e2e

// Steps of TestConsole: the console never shows old figures as live, and never hides a gap.

import (
	"fmt"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/browser"
	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// livePipeline counts the events under live.NAME in windows of 10 s. More is further lines of YAML.
func livePipeline(name string, more ...string) string {
	return fmt.Sprintf(`---
name: %[1]s
sources: [{stream: LIVE, subjects: ["live.%[1]s.>"]}]
plugin:
  ref: builtin:stats
  config: {time: t, key: k, aggregates: {n: count}}
window: {type: tumbling, size: 10s}
sink: {stream: SINK, subject: "sink.%[1]s.{key}"}
%[2]s
`, name, strings.Join(more, "\n"))
}

// noHostFits keeps a pipeline waiting for a host.
const noHostFits = "placement: {zone: nowhere}"

func (c consoleTest) startLiveWorld() {
	c.client.CreateStream(jetstream.StreamConfig{Name: "LIVE", Subjects: []string{"live.>"}})
	c.apply(livePipeline("wide") + livePipeline("burst") + livePipeline("steady") + livePipeline("twin-a") + livePipeline("twin-b") +
		livePipeline("kept", "late: {subject: late.kept}", "rejected: {subject: rejected.kept}") + livePipeline("unkept") +
		livePipeline("stalled", `watermark: {partition_by: "token:3", partitions: [east, west]}`))
	c.client.Publish("live.stalled.west", eventsAt(14)...)
	c.client.Publish("live.stalled.east", eventsAt(12, 35)...)
}

// fire has a pipeline send a result for each of the keys PREFIX000 and up, in the window that starts at a second.
func (c consoleTest) fire(pipeline string, second int, prefix string, keys int) {
	c.Helper()
	var events []string
	for i := range keys {
		events = append(events, fmt.Sprintf(`{"t":%d,"k":"%s%03d"}`, second, prefix, i))
	}
	// The last event closes the window. Its own result is the first of the next call.
	c.client.Publish("live."+pipeline+".x", append(events, eventsAt(second+10)...)...)
	c.client.Await("SINK", fmt.Sprintf("sink.%s.%s%03d", pipeline, prefix, keys-1), 1)
}

// seeNewest waits until the list starts with the newest n results that the sink holds of a pipeline, in order.
func (c consoleTest) seeNewest(pipeline string, n int) {
	c.Helper()
	stored := c.client.Read("SINK", "sink."+pipeline+".*")
	var want []string
	for i := range n {
		want = append(want, fmt.Sprint(stored[len(stored)-1-i].Sequence))
	}
	c.Until(fmt.Sprintf(`%s.slice(0, %d).map(e => e.dataset.key).join() == %q`, browser.All(".results tbody tr"), n, strings.Join(want, ",")))
}

func (c consoleTest) newestResults() {
	c.fire("wide", 0, "old", 100)
	c.fire("wide", 10, "new", 100)
	c = c.newTab("pipelines/wide")
	c.seeNewest("wide", 50)
	c.Until(browser.All(".results tbody tr") + ".length == 50")
}

func (c consoleTest) resultGaps() {
	proxy := c.startProxy()
	c = proxy.newTab("pipelines/burst")
	c.fire("burst", 0, "first", 1)
	c.See(".results tr", "first000")

	c.Click("button", "Hold")
	c.fire("burst", 10, "held", 5)
	c.See(".tabs a", "Results7")
	c.Until(browser.All(".results tbody tr") + ".length == 1")
	c.Click("button", "Follow")
	c.seeNewest("burst", 7)

	proxy.cut()
	c.See(".outage", "does not answer")
	c.fire("burst", 20, "unseen", 5)
	proxy.heal()
	c.seeNewest("burst", 13)

	// The list is held so that it meets all 301 at once, however the host commits them.
	c.Click("button", "Hold")
	c.fire("burst", 30, "many", 300)
	c.Click("button", "Follow")
	c.seeNewest("burst", 50)
	c.See(".results tr:nth-child(51)", "251 results skipped")
}

func (c consoleTest) keptRecords() {
	for _, name := range []string{"kept", "unkept"} {
		c.client.Publish("live."+name+".x", append(eventsAt(25, 3), "no JSON")...)
	}
	c = c.newTab("pipelines/unkept?tab=rejected")
	c.See(".samples pre", "no JSON")
	c.client.Await("SINK", "rejected.kept", 1)
	c.command("pause", "kept", "unkept")
	c.See("h1 + .badge", "Paused")
	c.See(".outputs .notice", "0 of 1 are listed", "rejected.subject")

	c.visit("pipelines/kept?tab=rejected")
	c.See(".samples li", "no JSON", "LIVE, sequence", "live.kept.x")
	c.Click(".tabs a", "Late")
	c.See(".samples pre", `"t":3`)
}

func (c consoleTest) stalledPartition() {
	c = c.newTab("pipelines?group=trouble")
	c.See("tbody tr", "stalled", "Running", `partition "west"`)
	// This one has had an open window for as long, but all its input is quiet.
	c.Click(".tabs a", "Healthy")
	c.See("tbody tr", "wide")
}

func (c consoleTest) keysAndTables() {
	table := harness.File(c.T, "owners.csv", "id,name\na,ann\n")
	c.apply(livePipeline("keyed", "watermark: {scope: key, max_wait: 36500d}", fmt.Sprintf("tables: [{name: owners, file: %q, key: id}]", table)))
	c.client.Publish("live.keyed.x", `{"t":35,"k":"fast"}`, fmt.Sprintf(`{"t":12,"k":%q}`, markup))
	c = c.newTab("pipelines/keyed")
	c.See(`ul[aria-label="Keys furthest behind"] .lane`, markup, "−23")
	c.See("[data-topic=why]", "Each key has a watermark of its own")
	c.visit("lineage?node=pipeline:keyed")
	c.See(".node", "keyed/owners")
}

// sevenTabs has one tab more than a browser opens connections to one host.
func (c consoleTest) sevenTabs() {
	c.fire("steady", 0, "before", 1)
	var tabs []consoleTest
	for range 7 {
		tab := c.newTab("pipelines/steady")
		tab.See(".results tr", "before000")
		tabs = append(tabs, tab)
	}
	c.fire("steady", 10, "after", 1)
	for _, tab := range tabs {
		tab.See(".results tr", "after000")
		tab.See(".tabs a", "Results3")
		tab.seeLive()
	}
}

func (c consoleTest) seeLive() {
	c.Helper()
	c.Until(`!document.querySelector(".outage").textContent && getComputedStyle(document.querySelector("main")).filter == "none"`)
}

// watchOverdueRequests notes, for each request that is unanswered after 6 s, whether the page shows a warning by then.
// A page's timers fire in order, so the outcome does not depend on how busy the machine is.
const watchOverdueRequests = `{
	const send = fetch;
	window.warnedInTime = [];
	window.fetch = (url, init) => {
		const overdue = setTimeout(() => warnedInTime.push(!!document.querySelector(".outage").textContent), 6000);
		return send(url, init).finally(() => clearTimeout(overdue));
	};
	null;
}`

func (c consoleTest) frozenHost() {
	var tabs []consoleTest
	for fragment, content := range map[string]string{
		"pipelines/steady?tab=spec": ".spec", "pipelines": ".fleet", "lineage?node=pipeline:steady": ".node", "plugins": "tbody tr",
	} {
		tab := c.newTab(fragment)
		tab.See(content)
		tabs = append(tabs, tab)
	}
	// The page that asks for a token loads nothing by itself.
	stranger := c
	stranger.Page = c.NewTab(c.T)
	stranger.Do(chromedp.Navigate(c.url))
	stranger.See("#token")
	tabs = append(tabs, stranger)
	for _, tab := range tabs {
		tab.seeLive()
		browser.Eval[any](tab.Page, "scrollTo(0, document.body.scrollHeight)")
		browser.Eval[any](tab.Page, watchOverdueRequests)
	}

	c.host.Pause()
	for _, tab := range tabs {
		tab.Until("warnedInTime.length > 0")
		if !browser.Eval[bool](tab.Page, "warnedInTime.every(Boolean)") {
			c.Errorf("%s showed no warning while a request was overdue", browser.Eval[string](tab.Page, "location.hash"))
		}
		tab.See(".stale .outage", "does not answer", "as old as")
		tab.Until(`document.querySelector(".outage").getBoundingClientRect().top >= 0`)
	}
	c.host.Resume()
	for _, tab := range tabs {
		tab.Excuse("503") // the host may have to renew its lease first
		tab.seeLive()
	}
}

func (c consoleTest) hostWithoutBroker() {
	c = c.newTab("pipelines")
	c.See(".fleet")
	c.brokerLink.Cut()
	c.See(".outage", "cannot reach JetStream")
	c.brokerLink.Heal()
	c.seeLive()
}

func (c consoleTest) restart() {
	results := c.newTab("pipelines/wide")
	results.Excuse("Failed to load resource")
	c.fire("wide", 100, "before", 1)
	results.See(".results tr", "before000")

	c = c.newTab("lineage?node=pipeline:wide")
	c.Excuse("Failed to load resource")
	c.Click(".node.chosen")
	c.Click(`a[aria-label="Close the details"]`)
	c.host.Stop()
	c.See(".outage", "does not answer")
	c.recordRequests()
	browser.Eval[any](c.Page, `{
		const outage = document.querySelector(".outage");
		window.warningLeft = false;
		new MutationObserver(() => warningLeft ||= !outage.textContent).observe(outage, {childList: true});
	}`)
	c.Until(`requests.filter(r => r.includes("lineage/graph")).length >= 2`)
	if browser.Eval[bool](c.Page, "warningLeft") {
		c.Error("the warning left while the host was down")
	}
	c.See(".node", "wide")

	// These fire as soon as the host is back, before the page has asked again.
	c.client.Publish("live.wide.x", eventsAt(120, 130, 140)...)
	c.host.Restart()
	results.See(".results tr", "00:02:10 – ")
	results.seeNewest("wide", 10)
	c.seeLive()
}

// recordRequests lists the URL of each further request of the page in its variable `requests`.
func (c consoleTest) recordRequests() {
	c.Helper()
	browser.Eval[any](c.Page, `{
		const send = fetch;
		window.requests = [];
		window.fetch = (url, init) => (requests.push(url), send(url, init));
		null;
	}`)
}
