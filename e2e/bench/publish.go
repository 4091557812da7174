package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// measurePublish has `wasmark publish` store the bids through a host. It alternates with a bare client, or with the binary that
// -against names and its host.
func measurePublish(b *bench) {
	server := harness.NATS(b)
	defer server.Kill()
	client := harness.Connect(b, server.URL())
	defer client.NC.Close()
	path, records := b.auctions().file("bids"), b.auctions().records["bids"]
	rate := func(what string, messages int, publish func() time.Duration) figure {
		client.CreateStream(jetstream.StreamConfig{Name: bidStream})
		defer client.DeleteStream(bidStream)
		b.settle()
		took := publish()
		if stored := client.Info(bidStream).State.Msgs; stored != uint64(messages) {
			b.Fatalf("%s has stored %d messages, want %d", what, stored, messages)
		}
		return b.rateOf(what, records, took)
	}
	command := func(binary string, flags ...string) func() time.Duration {
		return func() time.Duration {
			host := harness.NewHost(b, nil, "--nats", server.URL())
			host.Binary = binary
			host.Restart()
			defer host.Stop()
			args := append([]string{"publish", bidStream, "-f", path, "--host", host.Listen}, flags...)
			return b.runPiped([]*exec.Cmd{harness.Command(b, binary, args...)}, os.DevNull)
		}
	}
	baseline, runBaseline := "bare client", func() time.Duration {
		began := time.Now()
		client.Publish(bidStream, slices.Collect(fileLines(b, path))...)
		return time.Since(began)
	}
	if b.against != "" {
		baseline, runBaseline = "the other binary", command(b.against)
	}
	var single, packed, theirs []figure
	for range b.runs {
		single = append(single, rate("publish", records, command(harness.Binary(b))))
		theirs = append(theirs, rate(baseline, records, runBaseline))
		packed = append(packed, rate("publish --pack", (records+bidsPerMessage-1)/bidsPerMessage,
			command(harness.Binary(b), "--pack", fmt.Sprint(bidsPerMessage))))
	}
	b.addPairs("`publish`", single, baseline, theirs)
	b.addPairs(fmt.Sprintf("`publish --pack %d`", bidsPerMessage), packed, baseline, theirs)
}
