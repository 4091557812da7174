package main

import (
	"bytes"
	"errors"
	"strings"

	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/sdk/field"
)

// maxSearchDepth bounds how far into a rejected record a missing field is looked for.
const maxSearchDepth = 6

func withFix(err error, fix string) error {
	if fix == "" {
		return err
	}
	return errors.New(err.Error() + "; " + fix)
}

// explainPayload adds the fix to the error for a payload that holds several events.
func explainPayload(payload []byte, err error) error {
	objects, notAnObject := 0, errors.New("")
	splitErr := field.Split(payload, func(value []byte) error {
		objects++
		if value[0] != '{' {
			return notAnObject
		}
		return nil
	})
	if splitErr != nil || objects == 0 {
		return err
	}
	return withFix(err, "to make an event of each object in it, set each: .")
}

// explainMissing adds the fix to the error for a field that the record has in another place than the config says.
func (cs *columns) explainMissing(c *column, err error) error {
	if c.Kind() != field.Missing || c.Lookalike() != "" || isEnvelope(c.path) {
		return err
	}
	// Every record may be rejected for one wrong name, so the search is only for one that has the last name of the path somewhere.
	name := unquoted(c.path)
	if !bytes.Contains(cs.current, []byte(name[strings.LastIndex(name, ".")+1:]+`"`)) {
		return err
	}
	root, parseErr := field.Parse(cs.current)
	if parseErr != nil {
		return err
	}
	s := search{wanted: withIndexes(name), suggestEach: cs.each == nil}
	return withFix(err, s.within(root, "", 0))
}

// search looks for a field whose path is spelled like the wanted one, apart from backticks and brackets.
type search struct {
	wanted      string
	suggestEach bool
}

func (s *search) within(parent *field.Value, path string, depth int) (fix string) {
	if depth == maxSearchDepth {
		return ""
	}
	for v := range parent.All() {
		own := strings.TrimPrefix(path+"."+expr.QuoteName(v.Name()), ".")
		if parent.Kind() == field.Array {
			own = path + "[" + v.Name() + "]"
		}
		array, inElement, isInArray := strings.Cut(own, "[0].")
		switch {
		case unquoted(own) == s.wanted:
			return "the record has " + own + ": write that"
		case s.suggestEach && isInArray && unquoted(inElement) == s.wanted:
			return "the elements of " + array + " have it: to make an event of each, set each: " + array
		}
		fix = s.within(v, own, depth+1)
		if fix != "" {
			return fix
		}
		if parent.Kind() == field.Array && !strings.HasPrefix(s.wanted, unquoted(path)+"[") {
			break // the first element stands for them all
		}
	}
	return ""
}
