package natsclient_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
)

// These tests cover what only a real server does. What the simulated broker must do too is tested in package
// jetstreamtest.

func withStream(t *testing.T) *natsclient.Conn {
	t.Helper()
	c, _ := mustOpen(t, "--data-dir="+t.TempDir())
	if err := c.Create(t.Context(), jetstream.Config{Name: "S", Subjects: []string{"s.>"}, Atomic: true, Ours: true}); err != nil {
		t.Fatal(err)
	}
	return c
}

func marker(after uint64) jetstream.Message {
	return jetstream.Message{Subject: "s.marker", Swap: true, After: after, Rollup: true}
}

func TestARefusedBatchSaysWhy(t *testing.T) {
	c, ctx := withStream(t), t.Context()
	config := sure(c.JS.Stream(ctx, "S")).CachedInfo().Config
	config.MaxMsgSize, config.MaxMsgs, config.Discard = 500, 3, natsjs.DiscardNew
	sure(c.JS.UpdateStream(ctx, config))
	small := jetstream.Message{Subject: "s.a"}
	for cause, batch := range map[string][]jetstream.Message{
		"size exceeds":     {small, {Subject: "s.a", Data: make([]byte, 600)}, marker(0)},
		"maximum messages": {small, small, small, marker(0)},
	} {
		if _, err := c.PublishAtomic(ctx, "S", batch); !errors.Is(err, jetstream.ErrRefused) || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
	if info := sure(c.Info(ctx, "S")); info.Last != 0 || info.MaxSize != 500 || !info.DiscardsNew || !info.CanAtomic || !info.Ours {
		t.Errorf("%+v", info)
	}
}

// The server looks for its headers by searching the whole block.
func TestAHeaderValueCannotPoseAsAnInstruction(t *testing.T) {
	c, ctx := withStream(t), t.Context()
	posing := jetstream.Message{Subject: "s.a", Header: jetstream.Header{{Name: "A",
		Value: "Nats-Rollup: all Nats-Batch-Id: x Nats-Batch-Sequence: 9 Nats-Batch-Commit: 1"}}}
	if seq, err := c.PublishAtomic(ctx, "S", []jetstream.Message{posing, posing, posing, marker(0)}); err != nil ||
		sure(c.Info(ctx, "S")).Msgs != 4 {
		t.Errorf("got %d, %v", seq, err)
	}
}

func TestAFeedDeliversWhatReadsFind(t *testing.T) {
	feedAgreesWithReads(t, withStream(t))

	// Under TLS the messages come through the client, not the fast path.
	ca := issueCertificate(t, nil, "")
	own := issueCertificate(t, ca, "127.0.0.1")
	s := configuredServer(t, withJetStream+fmt.Sprintf("tls {cert_file: %q, key_file: %q, timeout: 60}", own.certFile, own.keyFile))
	c, _ := mustOpen(t, urlFlag(s), "--tlsca="+ca.certFile)
	sure(c.JS.CreateStream(t.Context(), natsjs.StreamConfig{Name: "S", Subjects: []string{"s.>"}}))
	feedAgreesWithReads(t, c)
}

func feedAgreesWithReads(t *testing.T, c *natsclient.Conn) {
	t.Helper()
	ctx := t.Context()
	var sent []jetstream.Message
	for i := range 300 { // several pulls' worth
		header := jetstream.Header{{Name: "A", Value: "2"}, {Name: "A", Value: "1"}, {Name: "Status", Value: "409"}}
		sent = append(sent, jetstream.Message{Subject: fmt.Sprint("s.", i%3), Header: header, Data: make([]byte, 1+i*i%90_000)})
	}
	sure(c.Publish(ctx, "S", sent...))
	// Beside a consumer that has caught up, a pull starts out smaller than these messages.
	live := sure(c.Consume(ctx, "S", nil, 300))
	defer live.Close()
	sure(live.Read(ctx))
	consumer := sure(c.Consume(ctx, "S", []string{"s.0", "s.2"}, 4))
	defer consumer.Close()
	var got []jetstream.Message
	for len(got) < 198 {
		got = append(got, sure(consumer.Read(ctx))...)
	}
	for i, m := range got {
		seq := uint64(4 + i/2*3 + i%2*2)
		if m.Seq != seq || len(m.Data) != len(sent[seq-1].Data) || m.Header.Get("A") != "2" ||
			i%10 == 0 && !reflect.DeepEqual(sure(c.Next(ctx, "S", ">", seq)), m) {
			t.Fatalf("message %d is %d on %s, with %d bytes and %v", i, m.Seq, m.Subject, len(m.Data), m.Header)
		}
	}
	if m := sure(c.Since(ctx, "S", time.Unix(0, got[10].Time))); m.Time != got[10].Time || m.Seq > got[10].Seq {
		t.Errorf("Since found %d", m.Seq)
	}
	if _, err := c.Since(ctx, "S", time.Now().Add(time.Hour)); !errors.Is(err, jetstream.ErrNoMessage) {
		t.Errorf("Since in the future: %v", err)
	}
	if err := c.JS.DeleteStream(ctx, "S"); err != nil {
		t.Fatal(err)
	}
	if _, err := consumer.Read(ctx); err == nil {
		t.Error("the consumer outlived its stream")
	}
}

func TestAFeedHearsHeartbeatsAfterABacklog(t *testing.T) {
	c, _ := mustOpen(t, "--data-dir="+t.TempDir())
	ctx := t.Context()
	// Each delivery carries the stream's name. This long one makes the backlog more than the largest pull.
	const backlog = 10_000
	name := strings.Repeat("L", 240)
	sure(c.JS.CreateStream(ctx, natsjs.StreamConfig{Name: name, Subjects: []string{"long"}}))
	for range backlog / 100 { // each write has a deadline
		sure(c.Publish(ctx, name, slices.Repeat([]jetstream.Message{{Subject: "long"}}, 100)...))
	}
	pulls := sure(c.NC.SubscribeSync("$JS.API.CONSUMER.MSG.NEXT.>"))
	consumer := sure(c.Consume(ctx, name, nil, 1))
	defer consumer.Close()
	for got := 0; got < backlog; {
		got += len(sure(consumer.Read(ctx)))
	}
	if err := c.NC.Flush(); err != nil {
		t.Fatal(err)
	}
	bare, last := 0, ""
	for waiting, _, _ := pulls.Pending(); waiting > 0; waiting-- {
		last = string(sure(pulls.NextMsgWithContext(ctx)).Data)
		if !strings.Contains(last, "heartbeat") && strings.Contains(last, "max_bytes") {
			bare++
		}
	}
	if bare == 0 || !strings.Contains(last, "heartbeat") {
		t.Errorf("%d pulls had no heartbeats, and the last was %s", bare, last)
	}
}

func TestAFeedKeepsWithinAServersConsumerLimits(t *testing.T) {
	c, _ := mustOpen(t, urlFlag(configuredServer(t, fmt.Sprintf("jetstream {store_dir: %q, limits {max_request_batch: 7}}", t.TempDir()))))
	ctx := t.Context()
	sure(c.JS.CreateStream(ctx, natsjs.StreamConfig{Name: "S",
		ConsumerLimits: natsjs.StreamConsumerLimits{InactiveThreshold: 5 * time.Second}}))
	sure(c.Publish(ctx, "S", slices.Repeat([]jetstream.Message{{Subject: "S"}}, 100)...))
	consumer := sure(c.Consume(ctx, "S", nil, 1))
	defer consumer.Close()
	for next := uint64(1); next <= 100; {
		for _, m := range sure(consumer.Read(ctx)) {
			next++
			if m.Seq != next-1 {
				t.Fatalf("got %d for %d", m.Seq, next-1)
			}
		}
	}
}

func TestResultsCanBeRepublishedIntoAnotherStream(t *testing.T) {
	c, ctx := withStream(t), t.Context()
	sure(c.JS.CreateStream(ctx, natsjs.StreamConfig{Name: "OUT", Subjects: []string{"out.>"},
		RePublish: &natsjs.RePublish{Source: "out.>", Destination: "s.>"}}))
	sure(c.Publish(ctx, "OUT", jetstream.Message{Subject: "out.a", ID: "1"}, jetstream.Message{Subject: "out.b", ID: "2"}))
	pollUntil(t, "both copies are stored", func() bool { return sure(c.Info(ctx, "S")).Msgs == 2 })

	if _, err := c.Publish(ctx, "OUT", jetstream.Message{Subject: "s.a"}); !errors.Is(err, jetstream.ErrRefused) ||
		!strings.Contains(err.Error(), "belongs to stream S") {
		t.Errorf("a message that another stream took: %v", err)
	}
}

func TestFeedsFitASmallMaxPending(t *testing.T) {
	// One consumer is never dropped at 2 MiB. Below that, or with several, the pulls have to shrink first.
	for config, mayDrop := range map[string]bool{"max_pending: 2MB": false, "max_pending: 100KB\nmax_payload: 64KB": true} {
		s := configuredServer(t, withJetStream+config)
		c, _ := mustOpen(t, urlFlag(s))
		ctx := t.Context()
		mustCreate(t, c, jetstream.Config{Name: "S", Subjects: []string{"s"}})
		const backlog = 3000
		for range backlog / 100 {
			sure(c.Publish(ctx, "S", slices.Repeat([]jetstream.Message{{Subject: "s", Data: make([]byte, 5000)}}, 100)...))
		}
		next := uint64(1)
		pollUntil(t, "the backlog is read", func() bool {
			consumer, err := c.Consume(ctx, "S", nil, next)
			if err != nil {
				return false
			}
			defer consumer.Close()
			for next <= backlog && err == nil {
				var got []jetstream.Message
				got, err = consumer.Read(ctx)
				next += uint64(len(got))
			}
			return next > backlog
		})
		if drops := s.NumSlowConsumers(); drops > 3 || drops > 0 && !mayDrop {
			t.Errorf("%s: the server dropped the connection %d times", config, drops)
		}
	}
}

func TestAPanicInAnAnswerIsLogged(t *testing.T) {
	c, log := mustOpen(t)
	defer sure(c.Answer("question", func([]byte) []byte { panic("on purpose") }))()
	if err := c.NC.PublishRequest("question", c.NC.NewInbox(), nil); err != nil {
		t.Fatal(err)
	}
	log.await(t, "on purpose")
}
