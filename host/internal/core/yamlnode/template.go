package yamlnode

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/textfile"
)

// Template is a file whose values may hold ${NAME} or ${NAME:-default}. They are filled in after parsing, so no value can add
// structure. $${NAME} stands for the text ${NAME}.
type Template struct {
	roots      []*Node
	references []string // as they were written
}

// ValueName matches the NAME of a reference.
var ValueName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

var reference = regexp.MustCompile(`\$?\$\{[A-Za-z_]\w*(:-[^}\n]*)?\}`)

// Within [ ] or { }, YAML would take a reference's braces for its own. So the parser gets each reference as characters of private
// use: one that gives its index, and padding that keeps the columns right.
const (
	firstMark = 0xF0000
	padding   = "\uE000"
)

var marked = regexp.MustCompile(`[\x{F0000}-\x{FFFFF}]\x{E000}+`)

// ReadTemplate is [Read], in the mode Strict, for a file with references.
func ReadTemplate(r *Report, data []byte) *Template {
	t := &Template{}
	text, err := textfile.Decode(data)
	if err != nil {
		r.Addf(Position{}, "%w", err)
		return t
	}
	text = reference.ReplaceAllStringFunc(text, func(written string) string {
		t.references = append(t.references, written)
		return string(rune(firstMark+len(t.references)-1)) + strings.Repeat(padding, utf8.RuneCountInString(written)-1)
	})
	t.roots = Read(r, []byte(text), Strict)
	for _, fault := range r.faults {
		fault.Err = errors.New(t.asWritten(fault.Err.Error()))
	}
	return t
}

// asWritten puts the references back into a text.
func (t *Template) asWritten(text string) string {
	return marked.ReplaceAllStringFunc(text, func(mark string) string {
		if c, _ := utf8.DecodeRuneInString(mark); int(c-firstMark) < len(t.references) {
			return t.references[c-firstMark]
		}
		return mark
	})
}

// Fill returns the documents with values in place of their references. Each value is a scalar. A reference that is a whole
// unquoted scalar takes its value's kind, and any other becomes text. Keys stay as they were written.
func (t *Template) Fill(r *Report, values map[string]*Node) (roots []*Node) {
	f := filler{Template: t, report: r, values: values}
	for _, root := range t.roots {
		roots = append(roots, f.fill(root))
	}
	if f.added > limit.PipelineBytes {
		r.Addf(Position{}, "with its values filled in, the file is larger than %s, the limit", humanize.Bytes(limit.PipelineBytes))
	}
	return roots
}

type filler struct {
	*Template
	report *Report
	values map[string]*Node
	added  int // bytes
}

func (f *filler) fill(from *Node) *Node {
	n := *from
	n.Items, n.Entries = nil, nil
	for _, item := range from.Items {
		n.Items = append(n.Items, f.fill(item))
	}
	for _, e := range from.Entries {
		n.Entries = append(n.Entries, Entry{f.asWritten(e.Key), e.At, f.fill(e.Value)})
	}
	if !strings.Contains(n.Text, padding) {
		return &n
	}
	n.written = written{}
	n.Text = marked.ReplaceAllStringFunc(from.Text, func(mark string) string {
		value := f.valueOf(f.asWritten(mark), from.At)
		if mark == from.Text && from.written.quote == 0 && !from.Block {
			n.Kind = value.Kind
		}
		f.added += len(value.Text)
		if f.added > limit.PipelineBytes {
			return ""
		}
		return value.Text
	})
	return &n
}

func (f *filler) valueOf(written string, at Position) *Node {
	inner, isReference := strings.CutPrefix(written, "${")
	if !isReference {
		return &Node{Kind: String, Text: strings.TrimPrefix(written, "$")}
	}
	name, fallback, hasFallback := strings.Cut(strings.TrimSuffix(inner, "}"), ":-")
	if value := f.values[name]; value != nil {
		return value
	}
	if !hasFallback {
		f.report.Addf(at, "%s has no value; give it one with --set %s=VALUE or in --values, or write ${%[2]s:-DEFAULT}", written, name)
	}
	return Scalar(fallback)
}

// Scalar returns a text as a number or a boolean if it is spelt as one, and otherwise as text.
func Scalar(text string) *Node {
	if n := plainNode(text); n.Kind == Bare {
		return n
	}
	return &Node{Kind: String, Text: text}
}
