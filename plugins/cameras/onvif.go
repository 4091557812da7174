package main

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/sdk/eventtime"
)

// These bound an object and an event, as mostObjects bounds their number.
const (
	mostText  = 128 // bytes
	mostItems = 16
)

// report is one frame or one event.
type report struct {
	camera  string
	frames  int
	objects []object
	events  []event
}

type object struct {
	ID         int64     `json:"id"`
	Class      string    `json:"class,omitempty"`
	Likelihood float64   `json:"likelihood,omitempty"`
	Box        []float64 `json:"box,omitempty"` // left, top, right and bottom
	time       int64
}

type event struct {
	Topic string            `json:"topic,omitempty"`
	Items map[string]string `json:"items,omitempty"`
	time  int64
}

// utc takes a time without a zone for UTC, as the name UtcTime promises. The empty format cannot fail.
var utc, _ = eventtime.New("", nil)

// eachReport finds frames and events at any depth, so that an envelope around them does no harm.
func eachReport(n *node, topic string, found func(time int64, r report)) error {
	stamp := n.get("@UtcTime").text
	// In JSON the notification's outer Message has no namespace to tell it from the inner one.
	if n.name != "Frame" && (n.name != "Message" || n.get("Message").name != "") {
		topic = cmp.Or(n.get("Topic").text, topic)
		for _, child := range n.children {
			if err := eachReport(child, topic, found); err != nil {
				return err
			}
		}
		return nil
	}
	time, err := utc.Parse([]byte(stamp))
	if err != nil {
		return fmt.Errorf("the UtcTime of a %s is %.40q: %w", n.name, stamp, err)
	}
	r := report{}
	if n.name == "Frame" {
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
		f, bad := strconv.ParseFloat(text, 64)
		if bad != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			err = fmt.Errorf("%s is %.40q, where a number belongs", name, text)
		}
		return f
	}
	for _, n := range frame.children {
		if n.name != "Object" {
			continue
		}
		id, bad := strconv.ParseInt(n.get("@ObjectId").text, 10, 64)
		if bad != nil {
			return r, fmt.Errorf("ObjectId is %.40q, where a whole number belongs", n.get("@ObjectId").text)
		}
		o := object{ID: id, time: time}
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
				o.Class, o.Likelihood = short(cmp.Or(c.text, c.get("Type").text)), likelihood
			}
		}
		r.objects = append(r.objects, o)
	}
	return r, err
}

func eventOf(message *node, topic string, time int64) event {
	e := event{Topic: short(topic), Items: map[string]string{}, time: time}
	for _, part := range []string{"Data", "Key", "Source"} {
		for _, item := range message.get(part).children {
			if name := short(item.get("@Name").text); item.name == "SimpleItem" && len(e.Items) < mostItems {
				e.Items[name] = cmp.Or(e.Items[name], short(item.get("@Value").text))
			}
		}
	}
	return e
}

func short(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), mostText)], "")
}
