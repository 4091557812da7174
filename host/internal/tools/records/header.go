package records

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// Fields says which fields a pipeline reads. The reader uses them to tell a CSV header from a title line, and to give
// columns the pipeline's spelling.
type Fields struct {
	Needed   []string // it reads these
	Possible []string // it may read these
	Verbatim []string // it reads these as text, so 1,5 must not become 1.5
}

const separators = ",;\t|"

// normalizeName removes case, spaces and separators from a name, so that "Shop ID" matches shop_id.
func normalizeName(name string) string { return string(appendNormalized(nil, []byte(name))) }

func appendNormalized(dst, name []byte) []byte {
	for _, c := range string(name) {
		if !unicode.IsSpace(c) && !strings.ContainsRune("_-.\u200b", c) {
			dst = utf8.AppendRune(dst, unicode.ToLower(c))
		}
	}
	return dst
}

// fieldFor returns the field that a header cell stands for, or "".
func (f *Fields) fieldFor(cell string) string {
	fields := slices.Concat(f.Needed, f.Possible)
	if slices.Contains(fields, cell) {
		return cell
	}
	normalized := normalizeName(cell)
	if normalized == "" {
		return ""
	}
	if i := slices.IndexFunc(fields, func(field string) bool { return normalizeName(field) == normalized }); i >= 0 {
		return fields[i]
	}
	return ""
}

// header is a row that may be the CSV header.
type header struct {
	separator byte
	cells     []string
	matches   int  // how many of the pipeline's fields it names
	complete  bool // it names enough fields to be the header for certain
	line      int  // the number of its first line
	end       int
	above     int // rows
}

// parseHeader splits the row that starts with ln at whichever separator names the most fields, or else gives the most
// cells.
func (f *Fields) parseHeader(in *lines, ln line, separators string) (best header) {
	for _, separator := range []byte(separators) {
		h := f.headerOf(in, headerCells(in, ln, separator))
		if best.separator == 0 || h.matches > best.matches || h.matches == best.matches && len(h.cells) > len(best.cells) {
			best = h
		}
	}
	return best
}

// headerCells splits the row that starts with ln. A name may have line breaks inside its quotes, but a stray quote
// does not take in the rows below.
func headerCells(in *lines, ln line, separator byte) *cells {
	row := &cells{separator: separator}
	ln, err := in.peek(ln.start) // the buffer may have moved
	if err == nil {
		err = row.read(in, ln)
	}
	if err != nil || row.quoted || row.spansLines() && row.broken {
		return row.alone(in, ln) // a later peek returns the error again
	}
	if row.spansLines() {
		first, last := row.alone(in, row.first), row.alone(in, row.last)
		if len(last.ends) > 1 && len(last.ends) == len(first.ends) && last.values() > 0 {
			return first
		}
	}
	return row
}

func (f *Fields) headerOf(in *lines, row *cells) header {
	h := header{separator: row.separator, line: in.number(row.first.start), end: row.last.end}
	named := map[string]bool{}
	for i := range row.ends {
		cell := strings.TrimSpace(string(row.at(i)))
		h.cells = append(h.cells, cell)
		if cell != "" {
			named[f.fieldFor(cell)] = true
		}
	}
	delete(named, "")
	h.matches = len(named)
	h.complete = !slices.ContainsFunc(f.Needed, func(field string) bool { return !named[field] }) &&
		(len(f.Needed) > 0 || h.matches > 1)
	return h
}

// separatorHint returns the X of a line sep=X, with which Excel is told the separator.
func separatorHint(line []byte) (byte, bool) {
	const prefix = "sep="
	line = bytes.Trim(line, `" `)
	if len(line) <= len(prefix) || !bytes.EqualFold(line[:len(prefix)], []byte(prefix)) {
		return 0, false
	}
	return line[len(prefix)], true
}

// findHeader takes the header, and whatever is above it, from in. It returns no cells for an empty file.
func findHeader(in *lines, opts *Options) (header, error) {
	var seen []header
	allowed := separators
	for _, line := range in.ahead(limit.HeaderSearchLines) {
		if len(seen) > 0 && line.start < seen[len(seen)-1].end {
			continue // it is inside the quotes of the row above
		}
		if hint, ok := separatorHint(line.text); ok && len(seen) == 0 {
			allowed = string([]byte{hint})
			continue
		}
		if line.long {
			return header{}, fmt.Errorf("a line at the top is longer than %d MiB, so no CSV header can be found", limit.RecordBytes>>20)
		}
		h := opts.Fields.parseHeader(in, line, allowed)
		h.above = len(seen)
		if strings.Join(h.cells, "") != "" {
			seen = append(seen, h)
		}
		if h.complete {
			break
		}
	}
	if len(seen) == 0 {
		return header{}, nil
	}
	h := slices.MaxFunc(seen, func(a, b header) int { return a.matches - b.matches })
	if h.matches == 0 {
		h = headerByShape(seen)
		if len(opts.Fields.Needed) > 0 {
			return h, fmt.Errorf("read as CSV, the file has no header that names %s; the likeliest line has %s. "+
				"Add a header or correct the pipeline, or give --format if this is not CSV",
				listNames(opts.Fields.Needed), listNames(h.cells))
		}
		if slices.ContainsFunc(h.cells, func(cell string) bool { return isNumber([]byte(cell)) }) {
			return h, fmt.Errorf("read as CSV, the file starts with data (%s); "+
				"add a header that names the columns, or give --format if this is not CSV", listNames(h.cells))
		}
	}
	if h.above > 0 {
		opts.Note(fmt.Sprintf("skipped %d line(s) above the CSV header, starting with %s", h.above, listNames(seen[0].cells[:1])))
	}
	in.skip(h.end)
	return h, nil
}

// headerByShape picks the first line that has the usual number of cells, and has text in most of them. A title line
// has neither.
func headerByShape(seen []header) header {
	widths, usual := map[int]int{}, 0
	for _, h := range seen {
		width := len(h.cells)
		widths[width]++
		if widths[width] > widths[usual] {
			usual = width
		}
	}
	for _, h := range seen {
		filled := slices.DeleteFunc(slices.Clone(h.cells), func(cell string) bool { return cell == "" })
		if len(h.cells) >= usual && 2*len(filled) > usual {
			return h
		}
	}
	return seen[0]
}

// column is a column of a CSV file. One with no name is left out of records.
type column struct {
	name    string
	prefix  []byte // "name":
	numeric bool   // numbers in it may be spelt with a decimal comma or with groups
	named   bool   // the pipeline is known to read it
	spelling
}

func (h *header) columns(opts *Options) ([]column, error) {
	if len(h.cells) > limit.Columns {
		return nil, fmt.Errorf("the CSV header has more than %d columns, the limit", limit.Columns)
	}
	var columns []column
	uses := map[string]int{}
	for _, name := range h.cells {
		if !utf8.ValidString(name) {
			return nil, fmt.Errorf("the CSV header is not UTF-8, at %s; save the file as CSV UTF-8", listNames([]string{name}))
		}
		if name == "" {
			columns = append(columns, column{})
			continue
		}
		field := opts.Fields.fieldFor(name)
		if field != name && slices.Contains(h.cells, field) {
			field = "" // another column is spelt exactly so
		}
		if field != "" {
			name = field
		}
		uses[name]++
		if uses[name] > 1 {
			if field != "" {
				return nil, fmt.Errorf("the CSV header has two columns that stand for %q; rename or remove one", field)
			}
			name += "_" + strconv.Itoa(uses[name])
		}
		columns = append(columns, column{
			name:     name,
			prefix:   append(appendString(nil, []byte(name)), ':'),
			numeric:  (field != "" || opts.Decimal != 0) && !slices.Contains(opts.Fields.Verbatim, name),
			named:    field != "",
			spelling: spelling{mark: opts.Decimal},
		})
	}
	for _, field := range opts.Fields.Needed {
		if uses[field] == 0 {
			opts.Note(fmt.Sprintf("the pipeline reads %q, but the CSV header on line %d has only %s", field, h.line, listNames(h.cells)))
		}
	}
	for len(columns) > 0 && columns[len(columns)-1].name == "" {
		columns = columns[:len(columns)-1]
	}
	return columns, nil
}

func listNames(names []string) string {
	const shown = 12
	var quoted []string
	for _, name := range names[:min(len(names), shown)] {
		quoted = append(quoted, fmt.Sprintf("%.40q", name))
	}
	if len(names) > shown {
		quoted = append(quoted, "…")
	}
	return strings.Join(quoted, ", ")
}
