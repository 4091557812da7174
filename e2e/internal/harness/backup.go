package harness

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go/jetstream"
)

// SaveStreams copies the folders of streams, and returns a function that puts them back as they were. That is what
// a power cut does to writes that had not reached the disk: the stream keeps its creation time and loses its newest
// messages. Nothing may write to the streams during the copy, and the server must be stopped when they are put back.
func (s *Server) SaveStreams(streams ...string) (putBack func()) {
	s.t.Helper()
	return saveStreams(s.t, filepath.Dir(s.config), streams)
}

// SaveStreams is Server.SaveStreams for the embedded broker.
func (h *Host) SaveStreams(streams ...string) (putBack func()) {
	h.t.Helper()
	if h.standIn != nil {
		h.t.Fatalf("this test uses the files of the embedded broker: list it in harness.Needs")
	}
	return saveStreams(h.t, h.DataDir, streams)
}

func saveStreams(t T, under string, streams []string) (putBack func()) {
	t.Helper()
	copies := map[string]string{}
	for _, stream := range streams {
		folder := streamFolder(t, under, stream)
		copies[folder] = t.TempDir()
		Must(t, "copy stream "+stream, os.CopyFS(copies[folder], os.DirFS(folder)))
	}
	return func() {
		t.Helper()
		for folder, saved := range copies {
			Must(t, "remove "+folder, os.RemoveAll(folder))
			Must(t, "put back "+folder, os.CopyFS(folder, os.DirFS(saved)))
		}
	}
}

// streamFolder finds STORE/jetstream/ACCOUNT/streams/NAME, where the store is the given folder or one inside it.
func streamFolder(t T, under, stream string) string {
	t.Helper()
	var found []string
	for _, store := range []string{under, filepath.Join(under, "*")} {
		matches, err := filepath.Glob(filepath.Join(store, "jetstream", "*", "streams", stream))
		Must(t, "look for stream "+stream, err)
		found = append(found, matches...)
	}
	if len(found) != 1 {
		t.Fatalf("stream %s has the folders %q under %s, want one", stream, found, under)
	}
	return found[0]
}

// A Backup is a snapshot of a stream, without its consumers.
type Backup struct {
	stream  string
	request json.RawMessage // the config and state, which a restore must name
	chunks  [][]byte
}

// Backup does what `nats stream backup` does.
func (c *Client) Backup(stream string) Backup {
	c.t.Helper()
	sub, err := c.NC.SubscribeSync(c.NC.NewInbox())
	Must(c.t, "subscribe to the snapshot", err)
	defer sub.Unsubscribe() //nolint:errcheck // it also ends with the connection
	request, err := json.Marshal(map[string]any{"deliver_subject": sub.Subject, "no_consumers": true})
	Must(c.t, "encode the request", err)
	reply := c.request("$JS.API.STREAM.SNAPSHOT."+stream, request)

	backup := Backup{stream: stream}
	backup.request, err = json.Marshal(map[string]json.RawMessage{"config": reply.Config, "state": reply.State})
	Must(c.t, "encode the stream's config", err)
	for {
		chunk, err := sub.NextMsg(Timeout)
		Must(c.t, "read the snapshot of "+stream, err)
		if len(chunk.Data) == 0 {
			return backup
		}
		backup.chunks = append(backup.chunks, chunk.Data)
		if chunk.Reply != "" {
			Must(c.t, "acknowledge a chunk", chunk.Respond(nil))
		}
	}
}

// Restore does what `nats stream rm` and `nats stream restore` do.
func (c *Client) Restore(backup Backup) {
	c.t.Helper()
	c.DeleteStream(backup.stream)
	subject := c.request("$JS.API.STREAM.RESTORE."+backup.stream, backup.request).DeliverSubject
	for _, chunk := range backup.chunks {
		c.request(subject, chunk)
	}
	c.request(subject, nil)
}

// DeleteStream deletes a stream, if it exists.
func (c *Client) DeleteStream(stream string) {
	c.t.Helper()
	c.retry("delete stream "+stream, func(ctx context.Context) error {
		if err := c.JS.DeleteStream(ctx, stream); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return nil
	})
}

type backupReply struct {
	Error          *jetstream.APIError
	Config, State  json.RawMessage
	DeliverSubject string `json:"deliver_subject"`
}

// request sends one step of a backup or a restore, and fails if the server refuses it.
func (c *Client) request(subject string, data []byte) (reply backupReply) {
	c.t.Helper()
	msg, err := c.NC.Request(subject, data, Timeout)
	Must(c.t, "ask "+subject, err)
	if len(msg.Data) > 0 {
		Must(c.t, "read the reply "+string(msg.Data), json.Unmarshal(msg.Data, &reply))
	}
	if reply.Error != nil {
		c.t.Fatalf("%s: %v", subject, reply.Error)
	}
	return reply
}
