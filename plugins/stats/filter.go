package main

import (
	"slices"

	"github.com/wasmark/wasmark/sdk/field"
)

// filter is one entry of where: a field and the values that it may have.
type filter struct {
	*column
	texts    []string
	numbers  []number
	orAbsent bool
	phrase   string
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
			f.texts = append(f.texts, string(text))
		}
	}
	f.phrase = f.path + " is " + enumerate(shown, "or")
	return f, nil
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
	if len(f.numbers) == 0 {
		return false
	}
	n, err := readNumber(f.Value)
	return err == nil && slices.Contains(f.numbers, n)
}
