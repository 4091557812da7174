package main

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// measureFeatures alternates a pipeline that has a feature with the same one without it. No event is late or a duplicate, and every
// key has a row, so both have to give the workload's results.
func measureFeatures(b *bench) {
	manyKeys := b.input(workloads["many-keys"])
	var rows bytes.Buffer
	for key := range manyKeys.keys {
		fmt.Fprintf(&rows, `{"sensor":%q,"factor":1}`+"\n", keyName(key))
	}
	table := fmt.Sprintf("tables: [{name: sensors, key: sensor, file: %q}]\n", harness.File(b, "sensors.ndjson", rows.String()))
	scaledBy := func(factor string) string {
		return manyKeys.pipelineOn(strings.Replace(stats, "sum(value)", `"sum(value * `+factor+`)"`, 1))
	}
	withIDs := tumbling.pipelineOn(strings.Replace(stats, "time:", "id: id, time:", 1))
	perKey := strings.Replace(manyKeys.pipeline(), "{lag:", "{scope: key, max_wait: 1d, lag:", 1)

	for _, f := range []struct {
		work          string
		in            *input
		with, without string
	}{
		{"a lookup in 1,000,000 rows", manyKeys, scaledBy("lookup('sensors', key).factor") + table, scaledBy("1")},
		{"`scope: key` at 1,000,000 keys", manyKeys, perKey, manyKeys.pipeline()},
		{"`dedupe`", b.input(tumbling), withIDs + "dedupe: {within: 0s}\n", tumbling.pipeline()},
	} {
		runWith := b.replayer(harness.Binary(b), f.in, harness.File(b, "pipeline.yaml", f.with))
		runWithout := b.replayer(harness.Binary(b), f.in, harness.File(b, "pipeline.yaml", f.without))
		var with, without []figure
		for range b.runs {
			with = append(with, b.rateOf("with "+f.work, f.in.count, runWith().Wall))
			without = append(without, b.rateOf("without it", f.in.count, runWithout().Wall))
		}
		b.addPairs(fmt.Sprintf("`replay`, %s, with %s, medians", f.in.name, f.work), with, "without it", without)
	}
}

// measureJoin sets the latency of a pipeline whose second source is silent against that of one with a single source.
func measureJoin(b *bench) {
	median := func(silentStream string) figure {
		host := harness.Serve(b)
		defer host.Stop()
		p := probe{bench: b, client: harness.Connect(b, host.NATS), keys: 1, rate: 1000, silentStream: silentStream}
		defer p.client.NC.Close()
		p.start(host)
		return p.run(200).percentile(50)
	}
	var joined, alone []figure
	for range b.runs {
		joined, alone = append(joined, median("FILLS")), append(alone, median(""))
	}
	b.addPairs("Median latency at 1,000 records/s beside a silent source, medians", joined, "one source", alone)
}
