package natsclient

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"
)

// dribble gives its bytes in pieces of random sizes.
type dribble struct {
	net.Conn
	rest   []byte
	random *rand.Rand
}

func (d *dribble) Write(p []byte) (int, error) { return len(p), nil }

func (d *dribble) Read(p []byte) (int, error) {
	if len(d.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), 1+d.random.IntN(1<<d.random.IntN(18)))], d.rest)
	d.rest = d.rest[n:]
	return n, nil
}

func TestATapTakesOutOnlyWhatIsForAFeed(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		feeds, sent := &sync.Map{}, map[string][]string{}
		for _, name := range []string{"one", "two"} {
			feeds.Store(name, &feed{inbox: "_INBOX." + name, news: make(chan struct{}, 1)})
		}
		var wire, others bytes.Buffer
		both := io.MultiWriter(&wire, &others)
		for range 80 {
			// A payload that looks like a frame must be taken for none.
			payload := strings.Repeat("MSG a 1 $JS.ACK.S.one.1.9.9.9.0 0\r\n\r\n", random.IntN(1<<random.IntN(13)))
			name, header := []string{"one", "two"}[random.IntN(2)], "NATS/1.0\r\nA: b\r\n\r\n"
			ack := fmt.Sprintf("$JS.ACK.%s.%s.1.%d.%[3]d.7.0", map[string]string{"one": "S", "two": "_.hash.S"}[name], name, len(sent[name])+1)
			switch random.IntN(7) {
			case 0:
				fmt.Fprint(both, "PING\r\n-ERR 'MSG x 1 2'\r\n")
			case 1:
				fmt.Fprintf(both, "MSG a.%s 3 %d\r\n%s\r\n", name, len(payload), payload)
			case 2:
				fmt.Fprintf(both, "HMSG a 3 $JS.ACK.S.other.1.1.1.1.0 %d %d\r\n%s%s\r\n", len(header), len(header+payload), header, payload)
			case 3:
				const beat = "NATS/1.0 100 Idle Heartbeat\r\n\r\n"
				fmt.Fprintf(&wire, "HMSG _INBOX.%s 2 %d %[2]d\r\n%s\r\n", name, len(beat), beat)
			case 4:
				fmt.Fprintf(&wire, "HMSG in.h 2 %s %d %d\r\n%s%s\r\n", ack, len(header), len(header+payload), header, payload)
				sent[name] = append(sent[name], "in.h[{A b}]"+payload)
			default:
				fmt.Fprintf(&wire, "MSG in.%s 2 %s %d\r\n%s\r\n", name, ack, len(payload), payload)
				sent[name] = append(sent[name], "in."+name+"[]"+payload)
			}
		}

		greeting, want := "CONNECT {}\r\n", others.Bytes()
		if seed%10 == 0 {
			greeting, want, sent = "\x16\x03\x01", wire.Bytes(), nil // TLS
		}
		tap := &tap{Conn: &dribble{rest: wire.Bytes(), random: random}, feeds: feeds}
		fmt.Fprint(tap, greeting)
		if got, err := io.ReadAll(tap); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("seed %d: the client got %d bytes for %d: %v", seed, len(got), len(want), err)
		}
		for name, value := range feeds.Range {
			f, want := value.(*feed), sent[name.(string)]
			if f.err != nil || len(f.queue) != len(want) || len(want) > 0 && len(f.news) == 0 {
				t.Fatalf("seed %d: feed %s has %d of %d messages, %d signals, and %v", seed, name, len(f.queue), len(want), len(f.news), f.err)
			}
			for i, m := range f.queue {
				if fmt.Sprint(m.Subject, m.Header, string(m.Data)) != want[i] || m.Seq != uint64(i+1) || m.Time != 7 {
					t.Fatalf("seed %d: message %d of feed %s has changed", seed, i, name)
				}
			}
		}
	}
}
