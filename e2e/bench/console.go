package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/e2e/internal/browser"
	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	consolePipelines = 5_000
	consoleReaders   = 1_000 // of stream BUSY; the other streams have ten each
	consoleSystems   = 3     // in a chain behind each pipeline
)

// measureConsole times the console in Chromium, from a change of the URL or a
// keystroke to the frame after the one that shows the answer.
func measureConsole(b *bench) {
	host := consoleFleet(b)
	page, url := browser.Start(b).Page(b), "http://"+host.Listen+"/"
	page.Open(url + "#/plugins")
	page.See("tbody tr")
	harness.Eventually(b, func() error {
		nodes := browser.Eval[int](page, `fetch("v1/lineage").then(r => r.json()).then(view => view.nodes.length)`)
		if nodes < consolePipelines*(1+consoleSystems) {
			return fmt.Errorf("the graph has %d nodes", nodes)
		}
		return nil
	})

	b.Logf("the fleet is in the graph")

	// until is a promise of the page's clock, once what it waits for is painted.
	until := func(shown string) string {
		return `new Promise(done => { const look = () => ` + shown +
			`.length ? requestAnimationFrame(() => done(performance.now())) : requestAnimationFrame(look); look() })`
	}
	after := func(action, shown string) float64 {
		return browser.Eval[float64](page, `(began => { `+action+`; return `+until(shown)+`.then(now => now - began) })(performance.now())`)
	}
	visit := func(fragment, shown string) float64 {
		after(`location.hash = "#/nowhere"`, browser.All(".empty", "no such page"))
		return after(`location.hash = "#/`+fragment+`"`, shown)
	}
	for _, c := range []struct {
		work string
		time func() float64
	}{
		{"a pipeline's graph", func() float64 { return visit("lineage?node=pipeline:p4321", browser.All(".node", "s4321-2")) }},
		{"the graph of a stream with 1,000 readers", func() float64 {
			return visit("lineage?node=stream:BUSY&show=stream:BUSY", browser.All(".more-link", "992 more"))
		}},
		{"25 more of those readers", func() float64 {
			visit("lineage?node=stream:BUSY", browser.All(".more-link", "992 more"))
			return after(browser.All(".more-link", "992 more")+"[0].click()", browser.All(".more-link", "967 more"))
		}},
		{"that stream's graph, with the loading of the page", func() float64 {
			page.Open(url + "#/lineage?node=stream:BUSY")
			return browser.Eval[float64](page, until(browser.All(".more-link", "992 more")))
		}},
		{"the list of pipelines", func() float64 { return visit("pipelines", browser.All(".pager", "of 100")) }},
		{"the hits of a search", func() float64 {
			visit("plugins", browser.All("tbody tr"))
			return after(`const box = document.querySelector("#search"); box.value = "p4321"; `+
				`box.dispatchEvent(new Event("blur")); box.dispatchEvent(new Event("input"))`,
				browser.All(".hits:not([hidden]) li", "p4321"))
		}},
	} {
		var times []float64
		for range b.runs {
			times = append(times, c.time())
		}
		b.Logf("%s: %.0f ms", c.work, times)
		b.add("Console, 5,000 pipelines and 20,000 nodes: "+c.work+" (slowest run)", figure{slices.Max(times), "ms"}, "", figure{})
	}
}

// consoleFleet starts a host whose pipelines are paused. They are copies of one
// stored definition, since a pipeline that is applied starts to run.
func consoleFleet(b *bench) *harness.Host {
	host := harness.Serve(b, harness.File(b, "seed.yaml", `name: pNUMBER
owner: TEAM
sources: [{stream: SOURCE}]
plugin: {ref: "builtin:stats", config: {time: t, aggregates: {n: count}}}
window: {type: tumbling, size: 10s}
sink: {stream: OUT, subject: out.pNUMBER}`))
	b.command(host, "pause", "pNUMBER")
	client := harness.Connect(b, host.NATS)
	stored := client.Await("WASMARK_CONTROL", "_wasmark.WASMARK_CONTROL.spec.pNUMBER", 1)
	seed := stored[len(stored)-1]
	b.command(host, "delete", "pNUMBER")

	var systems strings.Builder
	client.PublishAll(func(yield func(*nats.Msg) bool) {
		for i := range consolePipelines {
			source := "BUSY"
			if i >= consoleReaders {
				source = fmt.Sprint("IN", i/10)
			}
			fill := strings.NewReplacer("NUMBER", fmt.Sprint(i), "SOURCE", source, "TEAM", fmt.Sprint("team-", i%50))
			if !yield(&nats.Msg{Subject: fill.Replace(seed.Subject), Data: []byte(fill.Replace(seed.Data))}) {
				return
			}
			reads := fmt.Sprintf("pipeline: p%d", i)
			for step := range consoleSystems {
				fmt.Fprintf(&systems, "---\nsystem: s%d-%d\ntype: table\nowner: team-%d\nreads: [{%s}]\n", i, step, i%50, reads)
				reads = fmt.Sprintf("system: s%d-%d", i, step)
			}
			if (i+1)%250 == 0 {
				b.command(host, "apply", "-f", harness.File(b, "systems.yaml", systems.String()))
				systems.Reset()
			}
		}
	})
	return host
}
