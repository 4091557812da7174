package records

import (
	"bytes"
	"errors"
	"io"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// cells splits a CSV row, a line at a time. encoding/csv would not do: it
// allocates for each row, and after a stray quote it takes the rest of the
// file, however large, for one cell.
type cells struct {
	separator   byte
	text        []byte // all cells, end to end
	ends        []int
	quoted      bool // the last line ended inside quotes
	broken      bool // text follows a closing quote
	first, last line // set by read; their text is not kept up to date
}

func (c *cells) reset() {
	c.text, c.ends, c.quoted, c.broken = c.text[:0], c.ends[:0], false, false
}

func (c *cells) at(i int) []byte {
	if i == 0 {
		return c.text[:c.ends[0]]
	}
	return c.text[c.ends[i-1]:c.ends[i]]
}

// read splits the row that starts with ln, which takes in the lines below it for as long as a quote is open.
func (c *cells) read(in *lines, ln line) error {
	c.reset()
	c.first = ln
	for count := 1; ; count++ {
		c.addLine(ln.text)
		c.last = ln
		if !c.quoted || c.broken || count == limit.RowLines || ln.end-c.first.start > limit.RecordBytes {
			return nil
		}
		var err error
		ln, err = in.peek(ln.end)
		if errors.Is(err, io.EOF) || ln.long {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// spansLines reports whether the row that was read has more than one line.
func (c *cells) spansLines() bool { return c.first.start != c.last.start }

// alone splits one of the row's lines by itself, and ignores a quote that the line does not close.
func (c *cells) alone(in *lines, ln line) *cells {
	row := &cells{separator: c.separator}
	in.setLine(&ln, bytes.TrimRight(in.buf[in.pos+ln.start:in.pos+ln.end], "\n"), ln.start, ln.end)
	row.first, row.last = ln, ln
	row.addLine(ln.text)
	if row.quoted {
		closed := 0
		if len(row.ends) > 0 {
			closed = row.ends[len(row.ends)-1]
		}
		rest := bytes.ReplaceAll(row.text[closed:], []byte(`"`), nil)
		row.text, row.quoted = row.text[:closed], false
		row.addLine(rest)
	}
	return row
}

// addLine adds a line to the row. Blanks around a cell are dropped unless they are inside its quotes.
func (c *cells) addLine(line []byte) {
	if c.quoted {
		c.text = append(c.text, '\n')
	}
	for more := true; more; {
		if !c.quoted {
			for len(line) > 0 && line[0] == ' ' {
				line = line[1:]
			}
			if len(line) > 0 && line[0] == '"' {
				c.quoted, line = true, line[1:]
			}
		}
		wasQuoted := c.quoted
		if wasQuoted {
			line = c.unquote(line)
			if c.quoted {
				return
			}
		}
		cell := line
		if i := bytes.IndexByte(line, c.separator); i >= 0 {
			cell, line = line[:i], line[i+1:]
		} else {
			more = false
		}
		cell = bytes.TrimSpace(cell)
		c.broken = c.broken || wasQuoted && len(cell) > 0
		c.text = append(c.text, cell...)
		if len(c.ends) <= limit.Columns {
			c.ends = append(c.ends, len(c.text))
		} else {
			c.ends[limit.Columns] = len(c.text) // keep only one extra cell, which is enough to reject the row
		}
	}
}

// unquote takes the text up to the closing quote, and returns what follows it.
func (c *cells) unquote(line []byte) []byte {
	for {
		i := bytes.IndexByte(line, '"')
		if i < 0 {
			c.text = append(c.text, line...)
			return nil
		}
		c.text, line = append(c.text, line[:i]...), line[i+1:]
		if len(line) == 0 || line[0] != '"' {
			c.quoted = false
			return line
		}
		c.text, line = append(c.text, '"'), line[1:]
	}
}

// filled returns the number of cells up to the last that is not empty.
func (c *cells) filled() int {
	n := len(c.ends)
	for n > 0 && len(c.at(n-1)) == 0 {
		n--
	}
	return n
}
