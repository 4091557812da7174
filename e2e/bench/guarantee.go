package main

import (
	"fmt"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// measureGuarantee drains one backlog with the strongest guarantee and with the weakest, in turns.
func measureGuarantee(b *bench) {
	for _, w := range b.workloads {
		in := b.input(w)
		host := harness.Serve(b)
		until := b.fill(host, w)
		best := map[string]figure{}
		for run := range b.runs {
			for _, g := range []string{"exactly_once", "at_most_once"} {
				best[g] = faster(best[g], b.rate(w.name+": "+g, b.drain(host, in, g, until, fmt.Sprint(g, run))))
			}
		}
		b.add(fmt.Sprintf("`exactly_once`, %s, %s results", w.name, thousands(float64(in.want.results))), best["exactly_once"],
			"`at_most_once`", best["at_most_once"])
	}
}
