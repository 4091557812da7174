package natsclient

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
)

// fastPathConn sits between a socket and the NATS client. It delivers the messages
// of this connection's pull consumers itself, and passes all other bytes on unchanged.
//
// The client parses a byte at a time, allocates four times for each message and
// hands it to another goroutine. In a backlog that costs as much as the plugin.
// Without that work, serve drains a backlog 35% faster.
//
// Under TLS or WebSocket this type only passes bytes on, and the client delivers
// the messages. A consumer checks the count in every delivery, so a mistake here
// makes it fail and does not lose a message.
type fastPathConn struct {
	net.Conn
	consumers *sync.Map // by the name of their consumers

	written bool        // the client has written; only its writer touches this
	bypass  atomic.Bool // what follows is not NATS's protocol

	// Messages point into buf, so bytes that have been read are never overwritten.
	buf     []byte // read and not yet dealt with
	pass    int    // how many bytes go to the client before the next frame
	last    *pullConsumer
	prefix  []byte // of the reply subjects of its deliveries
	subject string // of the last message, to spare an allocation
}

const (
	fastPathBuffer = 128 << 10
	// longestLine is far more than a server sends. After a longer line, all bytes are passed on.
	longestLine = 1 << 20
)

type dialer struct {
	net.Dialer
	consumers *sync.Map
	next      *nextTarget
}

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	conn, err := d.Dialer.Dial(network, d.next.address(address))
	if err != nil {
		return nil, err
	}
	return &fastPathConn{Conn: conn, consumers: d.consumers}, nil
}

func (t *fastPathConn) Write(p []byte) (int, error) {
	if !t.written {
		t.written = true
		t.bypass.Store(!bytes.HasPrefix(p, []byte("CONNECT ")))
	}
	return t.Conn.Write(p)
}

// Read runs on the client's goroutine. After a panic, the client reconnects.
func (t *fastPathConn) Read(p []byte) (n int, err error) {
	err = fatal.Guard(func() error {
		n, err = t.read(p)
		return err
	})
	return n, err
}

func (t *fastPathConn) read(p []byte) (n int, err error) {
	for t.pass == 0 && !t.bypass.Load() {
		missing := t.deliverFrames()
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

// fill reads once, into a buffer with space for at least the missing bytes.
func (t *fastPathConn) fill(missing int) error {
	if cap(t.buf)-len(t.buf) < max(missing, fastPathBuffer/8) {
		t.buf = append(make([]byte, 0, len(t.buf)+max(missing, fastPathBuffer)), t.buf...)
	}
	n, err := t.Conn.Read(t.buf[len(t.buf):cap(t.buf)])
	t.buf = t.buf[:len(t.buf)+n]
	if n > 0 {
		return nil
	}
	return err
}

// deliverFrames delivers frames until one belongs to the client or is incomplete.
func (t *fastPathConn) deliverFrames() (missing int) {
	for {
		line := bytes.IndexByte(t.buf, '\n') + 1
		if line == 0 {
			if len(t.buf) > longestLine {
				t.bypass.Store(true)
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
		f := t.consumerOf(&h)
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
		d := delivery{subject: t.subject, reply: h.reply, data: t.buf[line+h.headerSize : line+h.size : line+h.size],
			size: len(h.subject) + len(h.reply) + h.size}
		if h.headerSize > 0 {
			d.header, _ = nats.DecodeHeadersMsg(t.buf[line : line+h.headerSize]) // the client, too, delivers such a message without headers
		}
		f.accept(&d)
		t.buf = t.buf[end:]
	}
}

// consumerOf finds the consumer's name in a delivery's reply subject, or at the end of a status's subject.
func (t *fastPathConn) consumerOf(h *frameHead) *pullConsumer {
	if len(t.prefix) > 0 && bytes.HasPrefix(h.reply, t.prefix) {
		return t.last
	}
	name, prefix := h.subject[bytes.LastIndexByte(h.subject, '.')+1:], []byte(nil)
	if len(h.reply) > 0 {
		name, prefix = splitAck(h.reply)
	} else if h.size != h.headerSize {
		return nil
	}
	found, ok := t.consumers.Load(string(name))
	if !ok || len(h.reply) == 0 && found.(*pullConsumer).inbox != string(h.subject) {
		return nil
	}
	t.wake()
	t.last, t.prefix = found.(*pullConsumer), append(t.prefix[:0], prefix...)
	return t.last
}

// wake signals the last consumer, once for many messages.
func (t *fastPathConn) wake() {
	if t.last != nil && t.last.needsWake.Swap(false) {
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
	rest, _ = bytes.CutSuffix(rest, []byte("\r\n"))
	if !isMessage {
		return false
	}
	rest, h.size = cutLastNumber(rest)
	if headed {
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
