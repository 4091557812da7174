package e2e

import (
	"errors"
	"flag"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestMain(m *testing.M) {
	harness.Needs = needs
	// The tests mostly wait, so more of them run at once than there are cores, unless -parallel says otherwise.
	if err := flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+2)); err != nil {
		panic(err)
	}
	os.Exit(harness.Main(m.Run))
}

// A fault that the harness failed to cause would let other tests pass for nothing.
func TestHarnessFaultsReachTheClient(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	proxy := harness.StartProxy(t, server.Address)
	client := harness.Connect(t, proxy.URL())
	client.CreateStream(jetstream.StreamConfig{Name: "A", Subjects: []string{"a.*"}})
	sent := make([]string, 5000)
	for i := range sent {
		sent[i] = strconv.Itoa(i)
	}
	client.Publish("a.kept", sent...)
	client.Publish("a.other", "x")

	for name, fault := range map[string][2]func(){
		"cut":   {proxy.Cut, proxy.Heal},
		"pause": {func() { server.Pause() }, func() { server.Resume() }},
		"kill":  {func() { server.Kill() }, server.Restart},
		"stop":  {func() { server.Stop() }, server.Restart},
	} {
		fault[0]()
		harness.Eventually(t, func() error {
			if client.NC.FlushTimeout(100*time.Millisecond) == nil {
				return errors.New("the server answers after " + name)
			}
			return nil
		})
		fault[1]()
		got := client.Await("A", "a.kept", len(sent))
		for i, m := range got {
			if m.Data != strconv.Itoa(i) || len(got) != len(sent) {
				t.Fatalf("after %s, message %d of %d is %+v", name, i, len(got), m)
			}
		}
	}
}

func TestHarnessTakesAStreamBack(t *testing.T) {
	t.Parallel()
	server := harness.NATS(t)
	client := harness.Connect(t, server.URL())
	client.CreateStream(jetstream.StreamConfig{Name: "A"})
	client.Publish("A", "kept")
	backup, putBack := client.Backup("A"), server.SaveStreams("A")

	for name, goBack := range map[string]func(){
		"a restore":   func() { client.Restore(backup) },
		"a power cut": func() { server.Kill(); putBack(); server.Restart() },
	} {
		client.Publish("A", "lost")
		goBack()
		if got := client.Read("A", ">"); len(got) != 1 || got[0].Data != "kept" || client.Info("A").State.LastSeq != 1 {
			t.Errorf("after %s the stream holds %+v", name, got)
		}
	}
}

func TestExampleClusterOutlivesALeader(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t)
	client := harness.Connect(t, cluster.URL())
	client.CreateStream(jetstream.StreamConfig{Name: "A", Replicas: 3})
	client.Publish("A", "before")

	first := cluster.Leader("A")
	first.Kill()
	if cluster.Leader("A") == first {
		t.Fatal("a dead server leads")
	}
	first.Restart()
	client.Publish("A", "after")
	if got := client.Await("A", ">", 2); got[0].Data != "before" || got[1].Data != "after" {
		t.Errorf("the stream holds %+v", got)
	}

	host := harness.Serve(t, "--config", cluster.HostConfig)
	if !strings.Contains(host.NATS, first.Address) {
		t.Errorf("the host uses %s", host.NATS)
	}
	host.Stop()
}
