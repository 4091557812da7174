package records

import (
	"bytes"
	"errors"
	"io"
	"iter"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

const (
	blockBytes    = 256 << 10
	byteOrderMark = "\ufeff"
)

// lines is a buffered reader that can look several lines ahead without consuming them, which bufio cannot. It reads
// from src only when the requested line is not yet in the buffer. A line's text is valid until the next call.
type lines struct {
	src     io.Reader
	err     error // from src, held back until the buffer is used up
	buf     []byte
	pos     int  // the bytes before it have been consumed
	eol     byte // 0 until the first line has ended
	longest int
	passed  int // how many lines skip and take have moved past
}

type line struct {
	text  []byte
	start int  // counted from pos
	end   int  // where the next line starts
	long  bool // over the limit; text may be only its start
}

func newLines(src io.Reader) *lines {
	return &lines{src: src, buf: make([]byte, 0, blockBytes), longest: limit.RecordBytes}
}

// fill reads once, and reports whether there may be more in the buffer now.
func (l *lines) fill() bool {
	if l.err != nil {
		return false
	}
	if l.pos > 0 {
		l.buf, l.pos = l.buf[:copy(l.buf, l.buf[l.pos:])], 0
	}
	if len(l.buf) == cap(l.buf) {
		l.buf = append(make([]byte, 0, min(2*len(l.buf), len(l.buf)+limit.RecordBytes/2)), l.buf...)
	}
	var n int
	n, l.err = l.src.Read(l.buf[len(l.buf):cap(l.buf)])
	l.buf = l.buf[:len(l.buf)+n]
	return true
}

// byteAt returns the byte that lies offset bytes after pos.
func (l *lines) byteAt(offset int) (byte, bool) {
	for l.pos+offset >= len(l.buf) {
		if !l.fill() {
			return 0, false
		}
	}
	return l.buf[l.pos+offset], true
}

// start returns the first byte that is not blank.
func (l *lines) start() (byte, error) {
	for offset := 0; ; offset++ {
		c, ok := l.byteAt(offset)
		switch {
		case !ok:
			return 0, l.err
		case offset < len(byteOrderMark) && c == byteOrderMark[offset]:
		case !isSpace(c) || offset > l.longest:
			return c, nil
		}
	}
}

// findEOL decides from the first line whether lines end in LF or in a lone CR.
func (l *lines) findEOL() {
	l.eol = '\n'
	for offset := 0; offset <= l.longest; offset++ {
		c, ok := l.byteAt(offset)
		if !ok || c == '\n' {
			return
		}
		if offset > 0 && c != '\r' && l.buf[l.pos+offset-1] == '\r' {
			l.eol = '\r'
			return
		}
	}
}

// peek returns the line that starts offset bytes after pos.
func (l *lines) peek(offset int) (ln line, err error) {
	err = l.peekInto(&ln, offset)
	return ln, err
}

func (l *lines) peekInto(ln *line, offset int) error {
	if l.eol == 0 {
		l.findEOL()
	}
	for searched := 0; ; {
		rest := l.buf[l.pos+offset:]
		if i := bytes.IndexByte(rest[searched:], l.eol); i >= 0 {
			l.setLine(ln, rest[:searched+i], offset, offset+searched+i+1)
			return nil
		}
		searched = len(rest)
		if searched > l.longest+len(byteOrderMark+"\r") {
			*ln = line{text: rest, start: offset, end: offset + searched, long: true}
			return nil
		}
		if !l.fill() {
			if len(rest) == 0 || !errors.Is(l.err, io.EOF) {
				return l.err
			}
			l.setLine(ln, rest, offset, offset+len(rest))
			return nil
		}
	}
}

func (l *lines) setLine(ln *line, text []byte, start, end int) {
	for len(text) > 0 && text[len(text)-1] == '\r' {
		text = text[:len(text)-1]
	}
	if len(text) > 0 && text[0] == byteOrderMark[0] {
		text = bytes.TrimPrefix(text, []byte(byteOrderMark)) // any line may have one, if files were concatenated
	}
	ln.text, ln.start, ln.end, ln.long = text, start, end, len(text) > l.longest
}

// number returns the number, counted from 1, of the line that starts offset bytes after pos.
func (l *lines) number(offset int) int {
	return 1 + l.passed + bytes.Count(l.buf[l.pos:l.pos+offset], []byte{l.eol})
}

// skip moves past the whole lines in the next n bytes.
func (l *lines) skip(n int) {
	l.passed = l.number(n) - 1
	l.pos += n
}

// take moves past a line that peek returned, and past the unread rest of a long one.
func (l *lines) take(ln *line) {
	l.pos += ln.end
	l.passed++
	if !ln.long || l.buf[l.pos-1] == l.eol {
		return
	}
	for l.fill() {
		if i := bytes.IndexByte(l.buf, l.eol); i >= 0 {
			l.pos = i + 1
			return
		}
		l.pos = len(l.buf)
	}
}

// ahead yields up to n lines that are not blank, without consuming them. It stops at a read error, which a later peek
// returns.
func (l *lines) ahead(n int) iter.Seq2[int, line] {
	return func(yield func(int, line) bool) {
		for i, offset := 0, 0; i < n && offset <= l.longest; {
			ln, err := l.peek(offset)
			if err != nil {
				return
			}
			offset = ln.end
			if !isBlank(ln.text) {
				if !yield(i, ln) {
					return
				}
				i++
			}
		}
	}
}

// lookahead reads what follows in lines, without consuming it.
type lookahead struct {
	in     *lines
	offset int
}

func (a *lookahead) Read(p []byte) (int, error) {
	if _, ok := a.in.byteAt(a.offset); !ok {
		return 0, a.in.err
	}
	n := copy(p, a.in.buf[a.in.pos+a.offset:])
	a.offset += n
	return n, nil
}

// record takes the next line that is not blank as a record.
func (l *lines) record(r *Record) error {
	for {
		var ln line
		if err := l.peekInto(&ln, 0); err != nil {
			return err
		}
		r.Payload = ln.text
		if ln.long {
			r.oversized(ln.text)
		}
		l.take(&ln)
		if ln.long || !isBlank(ln.text) {
			return nil
		}
	}
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

func isBlank(text []byte) bool {
	return len(text) == 0 || text[0] != '{' && (len(bytes.TrimSpace(text)) == 0 || string(text) == dosEOF)
}

// dosEOF is the byte with which some Windows tools still end a file.
const dosEOF = "\x1a"
