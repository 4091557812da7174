package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/sdk/eventtime"
)

// These limit the size of one object or event. Longer texts are truncated, and further items are dropped.
const (
	maxTextBytes = 128
	maxItems     = 16
)

// report is the value that extract emits for one video frame or one ONVIF event.
type report struct {
	camera  string
	frames  int
	objects []object
	events  []event
}

type object struct {
	ID         *int64    `json:"id,omitempty"` // nil if it has only a UUID
	UUID       string    `json:"uuid,omitempty"`
	Source     string    `json:"source,omitempty"` // the analytics module, each of which numbers its own objects
	Class      string    `json:"class,omitempty"`
	Likelihood float64   `json:"likelihood,omitempty"`
	Box        []float64 `json:"box,omitempty"` // left, top, right and bottom
	time       int64
}

// compareIdentity orders objects by ID, then those without one by UUID. It returns 0 if a and b are the same object.
func compareIdentity(a, b object) int {
	var order int
	switch {
	case a.ID != nil && b.ID != nil:
		order = cmp.Compare(*a.ID, *b.ID)
	case a.ID != nil:
		order = -1
	case b.ID != nil:
		order = 1
	default:
		order = cmp.Compare(a.UUID, b.UUID)
	}
	return cmp.Or(order, cmp.Compare(a.Source, b.Source))
}

type event struct {
	Topic string            `json:"topic,omitempty"`
	Items map[string]string `json:"items,omitempty"`
	time  int64
}

// utcParser reads a time that has no zone as UTC, as the name UtcTime implies. New cannot fail with the empty format.
var utcParser, _ = eventtime.New("", nil)

// eventParts are the elements that hold an event's items. If two items have the same name, the one in the earlier part is kept.
var eventParts = []string{"Data", "Key", "Source"}

// isJSONEvent reports whether n is an event as ONVIF publishes it over MQTT, and not an envelope around other reports.
func isJSONEvent(n *node) bool {
	hasItems := func(part *node) bool { return slices.Contains(eventParts, part.name) }
	return n.get("UtcTime").name != "" && slices.ContainsFunc(n.children, hasItems) && !n.contains("@UtcTime")
}

// topicOf returns the topic of a JSON event, which is in its subject: PREFIX.onvif-ej.TOPIC.&SOURCE.
func topicOf(subject string) string {
	_, topic, _ := strings.Cut("."+subject, ".onvif-ej.")
	topic, _, _ = strings.Cut(topic, ".&")
	return strings.ReplaceAll(topic, ".", "/")
}

// eachReport calls found for each frame and event. It looks at every depth, because cameras wrap them in different envelopes.
func eachReport(n *node, topic string, found func(time int64, r report)) error {
	topic = cmp.Or(n.get("Topic").text, topic)
	kind, timeText := n.name, n.get("@UtcTime").text
	switch {
	case kind == "Frame":
	case isJSONEvent(n):
		kind, timeText = "JSON event", n.get("UtcTime").text
	// A notification has an outer Message around the inner one, which is the event. JSON has no namespaces to tell the two
	// apart, so a Message that holds another is treated as an envelope.
	case kind != "Message" || n.get("Message").name != "":
		for _, child := range n.children {
			if err := eachReport(child, topic, found); err != nil {
				return err
			}
		}
		return nil
	}
	time, err := utcParser.Parse([]byte(timeText))
	if err != nil {
		return fmt.Errorf("the UtcTime of a %s is %.40q: %w", kind, timeText, err)
	}
	r := report{}
	if kind == "Frame" {
		r, err = frameOf(n, time)
	} else {
		r.events = []event{eventOf(n, topic, time)}
	}
	found(time, r)
	return err
}

func frameOf(frame *node, time int64) (r report, err error) {
	r.frames = 1
	number := func(name, text string) float64 {
		f, parseErr := strconv.ParseFloat(text, 64)
		if parseErr != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			err = fmt.Errorf("%s is %.40q, where a number belongs", name, text)
		}
		return f
	}
	for _, n := range frame.children {
		if n.name != "Object" {
			continue
		}
		o := object{UUID: truncate(n.get("@UUID").text), Source: truncate(frame.get("@Source").text), time: time}
		if text := n.get("@ObjectId").text; text != "" {
			id, parseErr := strconv.ParseInt(text, 10, 64)
			if parseErr != nil {
				return r, fmt.Errorf("ObjectId is %.40q, where a whole number belongs", text)
			}
			o.ID = &id
		} else if o.UUID == "" {
			return r, errors.New("an Object has neither an ObjectId nor a UUID")
		}
		if box := n.get("Appearance", "Shape", "BoundingBox"); box.name != "" {
			for _, side := range []string{"@left", "@top", "@right", "@bottom"} {
				o.Box = append(o.Box, number(side[1:], box.get(side).text))
			}
		}
		// Older cameras write a ClassCandidate around Type and Likelihood.
		for _, c := range n.get("Appearance", "Class").children {
			if c.name != "Type" && c.name != "ClassCandidate" {
				continue
			}
			likelihood := number("Likelihood", cmp.Or(c.get("@Likelihood").text, c.get("Likelihood").text, "0"))
			if o.Class == "" || likelihood > o.Likelihood {
				o.Class, o.Likelihood = truncate(cmp.Or(c.text, c.get("Type").text)), likelihood
			}
		}
		r.objects = append(r.objects, o)
	}
	return r, err
}

func eventOf(message *node, topic string, time int64) event {
	e := event{Topic: truncate(topic), Items: map[string]string{}, time: time}
	add := func(name, value string) {
		name = truncate(name)
		if len(e.Items) < maxItems {
			e.Items[name] = cmp.Or(e.Items[name], truncate(value))
		}
	}
	membersAreItems := isJSONEvent(message)
	for _, part := range eventParts {
		for _, item := range message.get(part).children {
			switch {
			case item.name == "SimpleItem":
				add(cmp.Or(item.get("@Name").text, item.get("Name").text), cmp.Or(item.get("@Value").text, item.get("Value").text))
			case membersAreItems && len(item.children) == 0:
				add(item.name, item.text)
			}
		}
	}
	return e
}

func truncate(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "")
}
