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
type choppedConn struct {
	net.Conn
	rest   []byte
	random *rand.Rand
}

func (d *choppedConn) Write(p []byte) (int, error) { return len(p), nil }

func (d *choppedConn) Read(p []byte) (int, error) {
	if len(d.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), 1+d.random.IntN(1<<d.random.IntN(18)))], d.rest)
	d.rest = d.rest[n:]
	return n, nil
}

func TestTheFastPathTakesOnlyConsumersMessages(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		consumers, sent := &sync.Map{}, map[string][]string{}
		for _, name := range []string{"one", "two"} {
			consumers.Store(name, &pullConsumer{inbox: "_INBOX." + name, wake: make(chan struct{}, 1)})
		}
		var wire, others bytes.Buffer
		both := io.MultiWriter(&wire, &others)
		for range 80 {
			// A payload that looks like a frame must be taken for none.
			payload := strings.Repeat("MSG a 1 $JS.ACK.S.one.1.9.9.9.0 0\r\n\r\n", random.IntN(1<<random.IntN(13)))
			name, header := []string{"one", "two"}[random.IntN(2)], "NATS/1.0\r\nA: b\r\n\r\n"
			ack := fmt.Sprintf("$JS.ACK.%s.%s.1.%d.%[3]d.7.0", map[string]string{"one": "S", "two": "_.hash.S"}[name], name,
				len(sent[name])+1)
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
		conn := &fastPathConn{Conn: &choppedConn{rest: wire.Bytes(), random: random}, consumers: consumers}
		fmt.Fprint(conn, greeting)
		if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("seed %d: the client got %d bytes for %d: %v", seed, len(got), len(want), err)
		}
		for name, value := range consumers.Range {
			f, want := value.(*pullConsumer), sent[name.(string)]
			if f.err != nil || len(f.queue) != len(want) || len(want) > 0 && len(f.wake) == 0 {
				t.Fatalf("seed %d: consumer %s has %d of %d messages, %d signals, and %v", seed, name, len(f.queue), len(want),
					len(f.wake), f.err)
			}
			for i, m := range f.queue {
				if fmt.Sprint(m.Subject, m.Header, string(m.Data)) != want[i] || m.Seq != uint64(i+1) || m.Time != 7 {
					t.Fatalf("seed %d: message %d of consumer %s has changed", seed, i, name)
				}
			}
		}
	}
}
