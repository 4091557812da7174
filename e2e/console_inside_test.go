package e2e

import (
	"fmt"

	"github.com/chromedp/chromedp/kb"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func (c consoleTest) keySearch() {
	c.apply(livePipeline("searched", "late: {allowed: 10s}"))
	c.client.Publish("live.searched.x", event(1, markup), event(11, markup), event(12, markup), event(21, markup), event(22, "other"))
	c = c.newTab("pipelines/searched")
	c.See(".tabs a", "Results2")
	c.command("recompute", "searched", "--from", "1970-01-01", "--to", "1970-01-01T00:00:10Z")
	c.See(".results tr", "Recomputed", `{"n":1}`)

	c.Click(".tabs a", "Key")
	c.Click("#key")
	c.Type(markup + kb.Enter)
	c.See(".results tr", "00:00:10 – ", markup, "Fired", `{"n":2}`)
	c.See(".results tr", "00:00:20 – ", markup, "Open", `{"n":1}`)
	c.See(".results tr.part", "Newest result")
	c.client.Publish("live.searched.x", event(23, markup))
	c.See(".results tr", "Open", `{"n":2}`)
	c.noMarkup()
	c.Type("x" + kb.Enter)
	c.See(".results tr.part", "No open window")
}

func (c consoleTest) pluginLog() {
	c.apply(fmt.Sprintf(`name: printing
sources: [{stream: LIVE, subjects: [live.printing.x]}]
plugin: {ref: %q}
window: {type: tumbling, size: 10s}
sink: {stream: PRINTED, subject: printed}`, harness.GoPlugin(c.T, "./e2e/testdata/noisy")))
	c = c.newTab("pipelines/printing?tab=logs")
	c.See(".empty", "Nothing printed")
	c.client.Publish("live.printing.x", "1 "+markup, "2 panic", "3 last")
	c.See(".logs li", "stdout", "saw "+markup)
	c.See(".logs li", "Panic", "as asked", "main.extract", "main.go:18")
	c.See(".logs li", "saw last")
	c.noMarkup()
}
