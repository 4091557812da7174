package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// These tests are about the streams in which the hosts keep their own records.

var ownStreams = []string{"WASMARK_CONTROL", "WASMARK_OBJECTS"}

const (
	rewound        = "the host's own stream has lost its newest messages"
	allModules     = "_wasmark.WASMARK_OBJECTS.module.>"
	allCheckpoints = "_wasmark.WASMARK_OBJECTS.checkpoint.>"
)

// alsoCounting is counting under the name ¤-suffix, with results of its own.
func alsoCounting(suffix string, pairs ...string) string {
	return counting(append([]string{"name: ¤", "name: ¤-" + suffix, "out.¤", "out.¤-" + suffix}, pairs...)...)
}

// retries repeats a command until it succeeds, for a broker that is coming back.
func (o operator) retries(line string) {
	o.t.Helper()
	harness.Eventually(o.t, func() error {
		if out := o.run(line); out.Code != 0 {
			return fmt.Errorf("%s: %s", line, out.Stderr)
		}
		return nil
	})
}

// growPast stores messages in one of the hosts' streams until its last sequence is beyond seq.
func growPast(client *harness.Client, stream string, seq uint64) {
	for client.Info(stream).State.LastSeq <= seq {
		client.Publish("_wasmark."+stream+".filler."+fmt.Sprint(client.Info(stream).State.LastSeq), "")
	}
}

func TestAHostFollowsItsOwnStreamsBack(t *testing.T) {
	t.Parallel()
	// Each saves the streams, and returns what takes them back.
	for name, save := range map[string]func(*harness.Server, *harness.Client) func(){
		"folder": func(server *harness.Server, _ *harness.Client) func() {
			server.Stop()
			putBack := server.SaveStreams(ownStreams...)
			server.Restart()
			return func() {
				server.Kill()
				putBack()
				server.Restart()
			}
		},
		"snapshot": func(_ *harness.Server, client *harness.Client) func() {
			control, objects := client.Backup(ownStreams[0]), client.Backup(ownStreams[1])
			return func() {
				client.Restore(objects)
				client.Restore(control)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := harness.NATS(t)
			client, host := harness.Connect(t, server.URL()), harness.Serve(t, "--nats", server.URL())
			o := newOperator(t, host, "p")
			o.start(counting()+"---\n"+alsoCounting("deleted"), `{"t":1}`)
			o.does("pause ¤-deleted")
			goBack := save(server, client)
			o.piping(alsoCounting("added")).retries("apply -f - --wait")
			o.does("delete ¤-deleted")
			o.piping(counting("", "owner: lost")).does("apply -f - --wait")
			if logged := host.Logged(rewound); len(logged) > 0 {
				t.Errorf("before any loss, the host logs %v", logged)
			}

			// The host sees the control stream only when it has grown past where it was.
			host.Pause()
			last := client.Info(ownStreams[0]).State.LastSeq
			goBack()
			growPast(client, ownStreams[0], last+10)
			host.Resume()

			host.Await(rewound, "stream", ownStreams[0], "pipelines", "p,p-added,p-deleted")
			o.does("list").has("¤-deleted", "!¤-added", "!lost")
			o.does("resume ¤-deleted")
			o.piping(counting("", "owner: new")).does("apply -f - --if-revision 1 --wait").has("revision 2")
			o.does("publish ¤.a", `{"t":2}`, `{"t":11}`)
			o.wantResults("¤", "[0,10)=2")
			o.wantResults("¤-deleted", "[0,10)=2")
			if results := client.Read("p-out", "out.p-added"); len(results) > 0 {
				t.Errorf("a pipeline that the stream has lost still gives %v", results)
			}
		})
	}
}

// The source and the sink keep all that they had, so every result has to come once.
func TestAPipelineGoesOnAfterTheHostsStreamsWentBack(t *testing.T) {
	t.Parallel()
	// Under at_most_once no message id hides the results that are sent again when both streams go back.
	harness.Require(t, harness.AcknowledgedResults)
	for _, streams := range [][]string{ownStreams[:1], ownStreams[1:], ownStreams} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, restart %t", strings.Join(streams, " and "), restart), func(t *testing.T) {
				t.Parallel()
				server := harness.NATS(t)
				client := harness.Connect(t, server.URL())
				host := harness.Serve(t, "--nats", server.URL(), "--lease", "3s")
				o := newOperator(t, host, "p")
				o.start(counting(), `{"t":1}`)
				server.Stop()
				putBack := server.SaveStreams(streams...)
				server.Restart()
				client.Publish("p.a", `{"t":2}`, `{"t":11}`, `{"t":12}`)
				client.Await("p-out", "out.p", 1)
				o.piping(counting("", "owner: me")).does("apply -f - --wait") // which replaces both checkpoints

				if restart {
					host.Kill()
				}
				server.Kill()
				putBack()
				server.Restart()
				if restart {
					host.Restart()
				}
				// A new host has nothing to compare the control stream with.
				if !restart || streams[0] == ownStreams[1] {
					host.Await(rewound, "stream", streams[0])
				}
				client.Publish("p.a", `{"t":21}`)
				client.Await("p-out", "out.p", 2)
				o.wantResults("¤", "[0,10)=2", "[10,20)=2")
			})
		}
	}
}

func TestAnIdlePipelineReplacesTheCheckpointsThatWereLost(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := harness.Connect(t, server.URL())
	host := harness.Serve(t, "--nats", server.URL(), "--lease", "3s", "--checkpoint-interval", "1h")
	backup := client.Backup(ownStreams[1])
	o := newOperator(t, host, "p")
	o.start(counting(), `{"t":1}`)
	o.sees("status ¤", "1 read")
	client.Restore(backup)
	client.Await(ownStreams[1], allCheckpoints, 1)
	client.Await(ownStreams[1], allModules, 1)
}

func TestAHostStoresAgainAPluginThatTheObjectStreamHasLost(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client, host := harness.Connect(t, server.URL()), harness.Serve(t, "--nats", server.URL(), "--lease", "3s")
	backup := client.Backup(ownStreams[1])
	newOperator(t, host, "p").piping(counting("", "placement: {tier: none}")).does("apply -f -")
	host.Stop()
	client.Restore(backup)
	host.Restart()
	client.Await(ownStreams[1], allModules, 1)

	// This time the host sees the stream only when it has grown past where it was.
	host.Restart()
	host.Pause()
	last := client.Info(ownStreams[1]).State.LastSeq
	client.Restore(backup)
	growPast(client, ownStreams[1], last)
	host.Resume()
	host.Await(rewound, "stream", ownStreams[1])
	client.Await(ownStreams[1], allModules, 1)
}

// fillStorage stores messages in stream FILL until the broker refuses even an empty one.
func fillStorage(t *testing.T, client *harness.Client) {
	t.Helper()
	for _, size := range []int{256 << 10, 4 << 10, 0} {
		for {
			ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
			_, err := client.JS.Publish(ctx, "fill", make([]byte, size))
			cancel()
			if err != nil && strings.Contains(err.Error(), "resource") {
				break
			}
			harness.Must(t, "fill the storage", err)
		}
	}
}

func TestAPipelineIsPausedAndDeletedWhileTheStorageIsFull(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t, "accounts {A {jetstream {max_file: 16MB}, users [{user: a, password: a}]}}", "no_auth_user: a")
	client := harness.Connect(t, server.URL())
	client.CreateStream(jetstream.StreamConfig{Name: "FILL", Subjects: []string{"fill"}})
	host := harness.Serve(t, "--nats", server.URL(), "--name", "first")
	o := newOperator(t, host, "p")
	o.start(counting(), `{"t":1}`)
	large := newOperator(t, host, "doomed")
	large.start(counting("time: t", "time: t, key: k"), `{"t":1,"k":"a"}`)
	client.Publish("doomed.a", largeKeys(5000)...)
	large.sees("status ¤", "5001 read")
	large.piping(counting("time: t", "time: t, key: k", "", "owner: me")).does("apply -f - --wait") // which stores the state
	fillStorage(t, client)
	host.Await("host cannot renew its lease, and keeps its pipelines")
	fillStorage(t, client)
	o.exits(1, "pause ¤").has("storage is full", "no effect", "deleting a pipeline")
	large.does("pause ¤").has("¤ paused")
	fillStorage(t, client)

	// A host that starts now serves its API too.
	second := harness.Serve(t, "--nats", server.URL(), "--name", "second", "--max-pipelines", "1")
	newOperator(t, second, "doomed").does("delete ¤").has("¤ deleted")
	second.Stop()
	harness.Eventually(t, func() error {
		left := client.Read(ownStreams[1], allCheckpoints)
		if i := slices.IndexFunc(left, func(m harness.Message) bool { return strings.Contains(m.Subject, "doomed") }); i >= 0 {
			return fmt.Errorf("%s is left", left[i].Subject)
		}
		return nil
	})

	client.DeleteStream("FILL")
	o.does("publish ¤.a", `{"t":11}`)
	o.wantResults("¤", "[0,10)=1")
	o.does("list").has("first-", "!doomed")
	if starts := host.Logged("pipeline started", "pipeline", "p"); len(starts) != 1 {
		t.Errorf("the other pipeline was started %d times", len(starts))
	}
}

func TestAChangeOfLeaderIsNotTakenForALoss(t *testing.T) {
	t.Parallel()
	harness.Require(t, harness.ExactlyOnce)
	cluster := harness.StartCluster(t)
	host := harness.Serve(t, "--nats", cluster.URL(), "--lease", "3s", "--checkpoint-interval", "100ms")
	client, o := harness.Connect(t, cluster.URL()), newOperator(t, host, "p")
	client.CreateStream(jetstream.StreamConfig{Name: "p", Subjects: []string{"p.*"}, Replicas: 3})
	o.piping(counting()).does("apply -f - --wait")
	client.Publish("p.a", `{"t":1}`)
	cluster.Leader(ownStreams[0]).Kill()
	cluster.Leader("p")
	client.Info("p") // a record that is sent to the dead server gets no answer
	client.Publish("p.a", `{"t":11}`)
	client.Await("p-out", "out.p", 1)
	// The host has compared the stream with its view by the time that it acts on a later record.
	o.retries("pause ¤")
	if logged := host.Logged(rewound); len(logged) > 0 {
		t.Errorf("the host logs %v", logged)
	}
}
