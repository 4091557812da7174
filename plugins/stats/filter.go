package main

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/sdk/field"
)

// filter is one entry of where: a field and the values that it may have.
type filter struct {
	*column
	texts    []string
	booleans [][]byte // in any case, since spreadsheets write TRUE
	numbers  []number
	orAbsent bool
	phrase   string

	// Warnings for a record that it drops.
	missing, compared []byte
	negated           bool // compared applies to text too
}

func (cs *columns) parseFilter(e *entry) (f filter, err error) {
	if f.column, err = cs.column(e.Name(), e); err != nil {
		return f, err
	}
	choices := []*entry{e}
	if e.Kind() == field.Array {
		choices = e.entries()
	}
	if len(choices) == 0 {
		return f, e.fail("is an empty list, which nothing matches: list the values to keep")
	}
	var shown []string
	for _, choice := range choices {
		shown = append(shown, string(choice.JSON()))
		switch choice.Kind() {
		case field.Null:
			f.orAbsent = true
		case field.Bool:
			f.booleans = append(f.booleans, bytes.Clone(choice.JSON()))
		case field.Number:
			n, err := readNumber(choice.Value)
			if err != nil {
				return f, choice.fail("is beyond the greatest number: put it in quotes to match it as text")
			}
			f.numbers = append(f.numbers, n)
		default:
			text, err := choice.Text()
			if err != nil {
				return f, choice.fail("is " + choice.Kind().String() + ": write the value to keep, or a list of them; a nested field is a dotted path")
			}
			f.addText(string(text))
		}
	}
	f.phrase = f.path + " is " + enumerate(shown, "or")
	f.missing = absenceWarning(f.column, "where therefore drops")
	return f, nil
}

// addText cannot refuse what looks like a comparison, because ">50K" is a real category in some data.
func (f *filter) addText(text string) {
	f.texts = append(f.texts, text)
	negated := strings.HasPrefix(text, "!=") || strings.HasPrefix(text, "<>")
	if negated || strings.IndexAny(text, "<=>") == 0 {
		f.negated = f.negated || negated
		f.compared = appendWarning(nil, "comparison of "+f.path, "where keeps records whose "+strconv.Quote(f.path)+
			" is the very text "+strconv.Quote(text)+", since it does not compare: list the values to keep")
	}
}

// warnOfMismatch notices a record that may be dropped for a slip in the config.
func (f *filter) warnOfMismatch(dst []byte) []byte {
	if f.compared != nil && (f.negated || f.Kind() == field.Number) {
		dst = append(dst, f.compared...)
	}
	return warnOfMissing(dst, f.column, f.missing)
}

func (f *filter) matches() bool {
	if f.orAbsent && f.absent() {
		return true
	}
	if kind := f.Kind(); kind != field.String && kind != field.Number && kind != field.Bool {
		return false
	}
	text, _ := f.Text()
	for _, wanted := range f.texts {
		if wanted == string(text) {
			return true
		}
	}
	for _, wanted := range f.booleans {
		if bytes.EqualFold(wanted, text) {
			return true
		}
	}
	if len(f.numbers) == 0 {
		return false
	}
	n, err := readNumber(f.Value)
	return err == nil && slices.Contains(f.numbers, n)
}
