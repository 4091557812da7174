package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/sdk/field"
)

const (
	wholePayload = "."
	// maxOutputs is the host's limit on what one record may turn into.
	maxOutputs = 10_000
	// maxEventBytes bounds the events of one record together. Each may repeat a long field of the record.
	maxEventBytes = 8 << 20
)

var errTooManyElements = errors.New("each finds more than " + strconv.Itoa(maxOutputs) + " elements in the record: send fewer in one " +
	"message; for a file, put each on a line of its own, as jq -c '.items[]' does, and remove each")

var errEventsTooLarge = errors.New("the events of the record take more than " + strconv.Itoa(maxEventBytes>>20) +
	" MiB: send fewer elements in one message, or keep less of each")

// each splits a record into elements.
type each struct {
	path    string
	array   *column // nil for the whole payload
	element field.Reader
	wrapped []byte
}

// placesOf returns where a path is looked for, in order.
func (e *each) placesOf(path string, record *field.Reader) []*field.Value {
	places := []*field.Value{e.element.Field(path)}
	if e.array == nil {
		return places
	}
	if inElement, found := strings.CutPrefix(path, e.path+"."); found {
		places = append(places, e.element.Field(inElement))
	}
	if index, found := strings.CutPrefix(path, e.path+"["); found {
		places = append(places, e.element.Field(expr.QuoteName(e.path)+"["+index))
	}
	return append(places, record.Field(path))
}

// appendElements appends the outputs of all elements, and returns how many of those there were.
func (s *stats) appendElements(dst []byte, r *abi.Record) (_ []byte, count int, err error) {
	elements, start := r.Payload, len(dst)
	if array := s.each.array; array != nil {
		elements = array.JSON()
		switch array.Kind() {
		case field.Array:
		case field.Missing:
			s.warnOfMissing(array)
			fallthrough
		case field.Null:
			elements = []byte("[]")
		default:
			return nil, 0, errors.New(new(expr.Value).SetJSON(array.Value).Describe("") + ", not an array: each needs one")
		}
	}
	err = s.each.element.Split(elements, func(element []byte, isRead bool) (err error) {
		if count == maxOutputs {
			return errTooManyElements
		}
		err = s.readElement(element, isRead)
		if err == nil {
			dst, err = s.appendElement(dst, r)
		}
		if err != nil {
			return errors.New("element " + strings.TrimPrefix(s.each.path, wholePayload) + "[" + strconv.Itoa(count) + "]: " + err.Error())
		}
		count++
		if len(dst)-start > maxEventBytes {
			return errEventsTooLarge
		}
		return nil
	})
	if err == nil && count == 0 {
		err = s.readElement([]byte("{}"), false)
		if err == nil {
			s.scope.Next()
			dst, err = s.appendDropped(dst, r)
		}
	}
	return dst, count, err
}

// appendElement is appendEvent, but passes over a fault while rows are lacking. The host then learns at once what all elements need.
func (s *stats) appendElement(dst []byte, r *abi.Record) ([]byte, error) {
	longer, err := s.appendEvent(dst, r)
	if s.tables.lookups.Incomplete() {
		return dst, nil
	}
	return longer, err
}

// readElement points each column to its value in an element, or else in the record.
func (cs *columns) readElement(element []byte, isRead bool) error {
	e := cs.each
	cs.current = element
	isArray := element[0] == '['
	if element[0] != '{' && e.array != nil {
		// The element becomes a member that is named like the array, which is how a config refers to it.
		e.wrapped = append(expr.AppendQuoted(append(e.wrapped[:0], '{'), []byte(e.path)), ':')
		e.wrapped = append(append(e.wrapped, element...), '}')
		element = e.wrapped
	}
	if !isRead {
		if err := e.element.Read(element); err != nil {
			return err
		}
	}
	for _, c := range cs.inPayload {
		places := c.places
		if isArray && c.isInArray {
			places = places[:len(places)-1] // rows[5] is null in a short row, and not the record's sixth row
		}
		c.Value = places[0]
		for _, place := range places {
			if place.Kind() != field.Missing {
				c.Value = place
				break
			}
		}
	}
	return nil
}
