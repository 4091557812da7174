package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// measureApply times `wasmark apply` of thousands of pipelines from one template, on a new host that starts them meanwhile.
func measureApply(b *bench) {
	template := harness.File(b, "template.yaml", fmt.Sprintf(`name: p${n}
sources: [{stream: IN, subjects: ["in.p${n}"]}]
plugin: %s
window: {type: tumbling, size: 10s}
sink: {stream: OUT, subject: "out.p${n}"}
`, stats))
	var entries strings.Builder
	for n := range densePipelines {
		fmt.Fprintf(&entries, "- n: %d\n", n)
	}
	values := harness.File(b, "values.yaml", entries.String())
	var applied []figure
	for range b.runs {
		host := harness.Serve(b)
		client := harness.Connect(b, host.NATS)
		client.CreateStream(jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.*"}})
		began := time.Now()
		apply := func(outcome string, more ...string) figure {
			out := harness.Run(b, append([]string{"apply", "-f", template, "--values", values, "--host", host.Listen}, more...)...)
			if out.Code != 0 || strings.Count(out.Stdout, outcome) != densePipelines {
				b.Fatalf("apply: %.500s", out.Stderr)
			}
			return figure{time.Since(began).Seconds(), "s"}
		}
		applied = append(applied, apply(" created\n"))
		b.Logf("applied after %s; applied again and seen running after %s", applied[len(applied)-1], apply(" unchanged\n", "--wait"))
		client.NC.Close()
		host.Kill()
	}
	b.add("`apply` of "+thousands(densePipelines)+" new pipelines, median", median(applied), "", figure{})
}

const (
	queriedWindows = 1_000_000
	keyQueries     = 1000
)

// measureGet times the route of `wasmark get` for keys that each have an open window and a result, while records arrive.
func measureGet(b *bench) {
	host := harness.Serve(b, harness.File(b, "keys.yaml", `name: keys
sources: [{stream: IN}]
plugin: {ref: "builtin:stats", config: {time: t, key: k, aggregates: {total: sum(v)}}}
window: {type: tumbling, size: 1h}
sink: {stream: OUT, subject: "out.{key}"}
`))
	client := harness.Connect(b, host.NATS)
	client.CreateStream(jetstream.StreamConfig{Name: "IN"})
	record := func(hour, key, value int) string {
		return fmt.Sprintf(`{"t":%d,"k":"k%d","v":%d}`, hour*3600+1, key, value)
	}
	const step = queriedWindows / keyQueries
	client.PublishAll(func(yield func(*nats.Msg) bool) {
		for n := range keyQueries + queriedWindows {
			text := record(0, n*step, -n*step)
			if n >= keyQueries {
				text = record(1, n-keyQueries, n-keyQueries)
			}
			if !yield(&nats.Msg{Subject: "IN", Data: []byte(text)}) {
				return
			}
		}
	})
	url := "http://" + host.Listen + "/v1/pipelines/keys"
	harness.Eventually(b, func() error {
		var status struct {
			OpenWindows int `json:"open_windows"`
		}
		b.getJSON(url, &status)
		if status.OpenWindows != queriedWindows {
			return fmt.Errorf("%d windows are open", status.OpenWindows)
		}
		return nil
	})
	var took []figure
	for key := 0; key < queriedWindows; key += step {
		harness.Must(b, "publish", client.NC.Publish("IN", []byte(record(1, key+1, 0))))
		type valued struct{ Value struct{ Total int } }
		var got struct {
			Windows []valued
			Newest  *valued
		}
		began := time.Now()
		b.getJSON(fmt.Sprint(url, "/key?key=k", key), &got)
		took = append(took, figure{time.Since(began).Seconds() * 1000, "ms"})
		if len(got.Windows) != 1 || got.Windows[0].Value.Total != key || got.Newest == nil || got.Newest.Value.Total != -key {
			b.Fatalf("key %d has %+v", key, got)
		}
	}
	var commands []figure
	for range 21 {
		began := time.Now()
		if out := harness.Run(b, "get", "keys", "k5000", "--host", host.Listen); !strings.Contains(out.Stdout, `{"total":5000}`) {
			b.Fatalf("get: %+v", out)
		}
		commands = append(commands, figure{time.Since(began).Seconds() * 1000, "ms"})
	}
	host.Kill()
	slices.SortFunc(took, func(a, b figure) int { return cmp.Compare(a.value, b.value) })
	work := "`get` at " + thousands(queriedWindows) + " open windows: "
	b.add(work+"the route, median", median(took), "", figure{})
	b.add(work+"the route, 99th percentile", took[len(took)*99/100], "", figure{})
	b.add(work+"the command, with its start, median", median(commands), "", figure{})
}

func (b *bench) getJSON(url string, into any) {
	request, err := http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil)
	harness.Must(b, "ask for "+url, err)
	reply, err := http.DefaultClient.Do(request)
	harness.Must(b, "ask for "+url, err)
	defer reply.Body.Close()
	harness.Must(b, "read "+url, json.NewDecoder(reply.Body).Decode(into))
}
