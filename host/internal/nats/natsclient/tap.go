package natsclient

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
)

// tap sits between a socket and the NATS client, takes out the messages that
// are for this connection's feeds, and passes everything else on untouched.
//
// The client parses a byte at a time, makes four allocations for each message
// and hands it to another goroutine, which in a backlog costs as much as the
// plugin. The tap is only a short cut. Under TLS or WebSocket it sees no
// messages and stands aside, and feeds get theirs from the client. A feed
// checks the count in every delivery, so a slip here ends it and loses nothing.
type tap struct {
	net.Conn
	feeds *sync.Map // by the name of their consumers

	spoken bool        // the client has written; only its writer touches this
	opaque atomic.Bool // what follows is not NATS's protocol

	// Messages point into buf, so bytes that have been read are never overwritten.
	buf     []byte // read and not yet dealt with
	pass    int    // how many bytes go to the client before the next frame
	last    *feed
	prefix  []byte // of the reply subjects of its deliveries
	subject string // of the last message, to spare an allocation
}

const (
	tapBytes = 128 << 10
	// longestLine is far more than a server sends. Past it, the tap stands aside.
	longestLine = 1 << 20
)

type tapDialer struct {
	net.Dialer
	feeds *sync.Map
	next  *nextTarget
}

func (d *tapDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := d.Dialer.Dial(network, d.next.address(address))
	if err != nil {
		return nil, err
	}
	return &tap{Conn: conn, feeds: d.feeds}, nil
}

func (t *tap) Write(p []byte) (int, error) {
	if !t.spoken {
		t.spoken = true
		t.opaque.Store(!bytes.HasPrefix(p, []byte("CONNECT ")))
	}
	return t.Conn.Write(p)
}

// Read runs on the client's goroutine. After a panic, the client reconnects.
func (t *tap) Read(p []byte) (n int, err error) {
	err = fatal.Guard(func() error {
		n, err = t.read(p)
		return err
	})
	return n, err
}

func (t *tap) read(p []byte) (n int, err error) {
	for t.pass == 0 && !t.opaque.Load() {
		missing := t.sift()
		t.wake()
		if t.pass == 0 {
			if err := t.fill(missing); err != nil {
				return 0, err
			}
		}
	}
	if t.pass > 0 {
		p = p[:min(len(p), t.pass)]
	}
	if len(t.buf) > 0 {
		n = copy(p, t.buf)
		t.buf = t.buf[n:]
	} else {
		n, err = t.Conn.Read(p)
	}
	t.pass = max(t.pass-n, 0)
	return n, err
}

// fill reads once, with room for at least that many more bytes.
func (t *tap) fill(missing int) error {
	if cap(t.buf)-len(t.buf) < max(missing, tapBytes/8) {
		t.buf = append(make([]byte, 0, len(t.buf)+max(missing, tapBytes)), t.buf...)
	}
	n, err := t.Conn.Read(t.buf[len(t.buf):cap(t.buf)])
	if t.buf = t.buf[:len(t.buf)+n]; n > 0 {
		return nil
	}
	return err
}

// sift delivers frames until one is the client's, or is short of some bytes.
func (t *tap) sift() (missing int) {
	for {
		line := bytes.IndexByte(t.buf, '\n') + 1
		if line == 0 {
			if len(t.buf) > longestLine {
				t.opaque.Store(true)
				t.pass = len(t.buf)
			}
			return 1
		}
		var h frameHead
		if !h.parse(t.buf[:line]) {
			t.pass = line
			return 0
		}
		end := line + h.size + len("\r\n")
		f := t.feedOf(&h)
		if f == nil {
			t.pass = end
			return 0
		}
		if len(t.buf) < end {
			return end - len(t.buf)
		}
		if t.subject != string(h.subject) {
			t.subject = string(h.subject)
		}
		d := delivery{subject: t.subject, reply: h.reply, data: t.buf[line+h.headerSize : line+h.size : line+h.size], size: len(h.subject) + len(h.reply) + h.size}
		if h.headerSize > 0 {
			d.header, _ = nats.DecodeHeadersMsg(t.buf[line : line+h.headerSize]) // the client, too, delivers such a message without headers
		}
		f.accept(&d)
		t.buf = t.buf[end:]
	}
}

// feedOf finds the consumer's name in a delivery's reply subject, or at the end of a status's subject.
func (t *tap) feedOf(h *frameHead) *feed {
	if len(t.prefix) > 0 && bytes.HasPrefix(h.reply, t.prefix) {
		return t.last
	}
	name, prefix := h.subject[bytes.LastIndexByte(h.subject, '.')+1:], []byte(nil)
	if len(h.reply) > 0 {
		name, prefix = splitAck(h.reply)
	} else if h.size != h.headerSize {
		return nil
	}
	found, ok := t.feeds.Load(string(name))
	if !ok || len(h.reply) == 0 && found.(*feed).inbox != string(h.subject) {
		return nil
	}
	t.wake()
	t.last, t.prefix = found.(*feed), append(t.prefix[:0], prefix...)
	return t.last
}

// wake tells the last feed of what it has got, once for many messages.
func (t *tap) wake() {
	if t.last != nil && t.last.unannounced.Swap(false) {
		t.last.signal()
	}
}

// frameHead is "MSG subject sid [reply] size" or "HMSG subject sid [reply] headerSize size".
type frameHead struct {
	subject, reply   []byte
	headerSize, size int
}

func (h *frameHead) parse(line []byte) bool {
	rest, headed := bytes.CutPrefix(line, []byte("H"))
	rest, isMessage := bytes.CutPrefix(rest, []byte("MSG "))
	if rest, _ = bytes.CutSuffix(rest, []byte("\r\n")); !isMessage {
		return false
	}
	if rest, h.size = cutLastNumber(rest); headed {
		rest, h.headerSize = cutLastNumber(rest)
	}
	subjectEnd := bytes.IndexByte(rest, ' ')
	if subjectEnd < 1 || h.headerSize < 0 || h.size < h.headerSize {
		return false
	}
	h.subject, rest = rest[:subjectEnd], rest[subjectEnd+1:]
	if sidEnd := bytes.IndexByte(rest, ' '); sidEnd >= 0 {
		h.reply = rest[sidEnd+1:]
	}
	return true
}

// cutLastNumber returns -1 if the last field is not a number that a size could be.
func cutLastNumber(fields []byte) (rest []byte, n int) {
	const mostDigits = 9
	space := bytes.LastIndexByte(fields, ' ')
	n64, tail := cutNumber(fields[space+1:])
	if digits := len(fields) - space - 1; space < 0 || digits == 0 || digits > mostDigits || tail != nil {
		return fields, -1
	}
	return fields[:space], int(n64)
}
