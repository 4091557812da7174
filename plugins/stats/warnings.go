package main

import (
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/field"
)

// warnings collects those of the current record. The host logs the first of each name.
type warnings struct {
	recordNumber uint64
	pending      []byte // a list of abi.Output
	pendingCount int
}

func (w *warnings) startRecord() {
	w.recordNumber++
	w.pending, w.pendingCount = w.pending[:0], 0
}

// isFirstIn reports whether it is asked about warnedIn for the first time in this record, which may hold many events.
func (w *warnings) isFirstIn(warnedIn *uint64) bool {
	first := *warnedIn != w.recordNumber
	*warnedIn = w.recordNumber
	return first
}

func (w *warnings) warn(warning []byte) {
	w.pending, w.pendingCount = append(w.pending, warning...), w.pendingCount+1
}

func appendWarning(dst []byte, name, message string) []byte {
	return (&abi.Output{Kind: abi.KindWarning, Key: []byte(name), Value: []byte(message)}).Append(dst)
}

// warnOfMissing keeps a field whose name is wrong from being null in silence. One that has no absenceWarning may well be
// missing, and gets a warning only if the record spells it otherwise.
func (w *warnings) warnOfMissing(c *column) {
	switch {
	case !w.isFirstIn(&c.warnedIn):
	case c.Lookalike() != "":
		_, err := c.Text()
		w.warn(appendWarning(nil, "spelling of "+c.path, err.Error()))
	case c.absenceWarning != nil:
		w.warn(c.absenceWarning)
	}
}

// warnIfMissing is warnOfMissing for a column that may be nil, or null.
func (w *warnings) warnIfMissing(c *column) {
	if c != nil && c.Kind() == field.Missing {
		w.warnOfMissing(c)
	}
}

// absence says what happens to a record that lacks a field, and perhaps what else its name may have been meant as.
type absence struct{ effect, hint string }

// setAbsenceWarning makes the warning in advance, because in sparse data many records carry it.
func (c *column) setAbsenceWarning(a absence) {
	if c.absenceWarning != nil {
		return
	}
	fix := "check the name if every record should have it"
	switch outer, _, isNested := strings.Cut(c.path, "."); {
	case withIndexes(c.path) != c.path:
		fix = "an element of an array is written " + withIndexes(c.path)
	case looksComputed(c.path):
		fix = "it is taken as one name, since only select, let and a where that is one text have expressions"
	case isNested && !strings.ContainsAny(outer, "$`[") && len(c.places) == 0:
		fix += "; if " + outer + " is an array, set each: " + outer
	case a.hint != "":
		fix += "; " + a.hint
	}
	message := "field " + strconv.Quote(c.path) + " is missing from a record, " + a.effect + ": " + fix
	c.absenceWarning = appendWarning(nil, "absence of "+c.path, message)
}

// withIndexes turns meters.0.power into meters[0].power.
func withIndexes(path string) string {
	names := strings.Split(path, ".")
	indexed := names[0]
	for _, name := range names[1:] {
		if _, err := strconv.ParseUint(name, 10, 31); err == nil {
			indexed += "[" + name + "]"
		} else {
			indexed += "." + name
		}
	}
	return indexed
}
