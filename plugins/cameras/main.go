// Cameras gives, for each window, the objects that ONVIF cameras saw and the events they raised.
package main

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/sdk"
)

// These limits are for one camera in one window. One result holds all the cameras, so without them a single camera could make it
// too large for the broker, and the window would be lost for every camera.
const (
	maxObjects = 64
	maxEvents  = 8
)

type config struct {
	// Camera says where a message names its camera: subject, token:N or header:NAME.
	Camera string `json:"camera"`

	token  int
	header string
}

func configure(c *config, setup *sdk.Setup) error {
	switch kind, argument, _ := strings.Cut(c.Camera, ":"); kind {
	case "token":
		c.token, _ = strconv.Atoi(argument)
	case "header":
		c.header = argument
	}
	if c.Camera != "" && c.Camera != "subject" && c.token < 1 && c.header == "" {
		return &sdk.ConfigError{Pointer: "/camera", Message: "write subject, token:N (counted from 1) or header:NAME"}
	}
	setup.Summary = "Lists the objects that ONVIF cameras saw, and the events they raised."
	return nil
}

func (c *config) cameraOf(r *sdk.Record) (string, error) {
	name := r.Subject
	if c.header != "" {
		name, _ = r.Header(c.header)
	} else if c.token > 0 {
		name = nil
		if tokens := bytes.Split(r.Subject, []byte(".")); c.token <= len(tokens) {
			name = tokens[c.token-1]
		}
	}
	if len(name) == 0 {
		return "", fmt.Errorf("the message names no camera in its %s", cmp.Or(c.Camera, "subject"))
	}
	return string(name), nil
}

func extract(c *config, r *sdk.Record, out *sdk.Emitter[report]) error {
	camera, err := c.cameraOf(r)
	if err != nil {
		return err
	}
	out.Partition = camera
	root, err := parse(r.Payload)
	if err == nil {
		err = eachReport(root, topicOf(string(r.Subject)), func(time int64, seen report) {
			seen.camera = camera
			out.Event(time, "", seen)
		})
	}
	if err != nil {
		return fmt.Errorf("camera %q: %w", camera, err)
	}
	return nil
}

// view holds what one camera has reported in a window.
type view struct {
	Camera    string   `json:"camera"`
	Frames    int      `json:"frames"`
	Objects   []object `json:"objects,omitempty"` // ordered by compareIdentity
	Events    []event  `json:"events,omitempty"`
	Truncated bool     `json:"truncated,omitempty"`
}

// views is the accumulator. Its key is the camera's name.
type views = map[string]view

// mergeView adds more to the view of its camera. Each object is kept as it was last seen. Beyond the limits, it keeps the objects
// with the lowest IDs and the earliest events.
func mergeView(all views, more view) {
	v := all[more.Camera]
	v.Camera, v.Frames = more.Camera, v.Frames+more.Frames
	v.Objects, v.Events = slices.Concat(more.Objects, v.Objects), append(v.Events, more.Events...)
	slices.SortStableFunc(v.Objects, func(a, b object) int { return cmp.Or(compareIdentity(a, b), cmp.Compare(b.time, a.time)) })
	v.Objects = slices.CompactFunc(v.Objects, func(a, b object) bool { return compareIdentity(a, b) == 0 })
	slices.SortStableFunc(v.Events, func(a, b event) int { return cmp.Compare(a.time, b.time) })
	v.Truncated = v.Truncated || more.Truncated || len(v.Objects) > maxObjects || len(v.Events) > maxEvents
	v.Objects, v.Events = v.Objects[:min(len(v.Objects), maxObjects)], v.Events[:min(len(v.Events), maxEvents)]
	all[more.Camera] = v
}

var plugin = sdk.Plugin[config, report, views]{
	Name:      "cameras",
	Configure: configure,
	Extract:   extract,
	Add: func(_ *config, all *views, e sdk.Event[report]) {
		mergeView(*all, view{Camera: e.Value.camera, Frames: e.Value.frames, Objects: e.Value.objects, Events: e.Value.events})
	},
	Merge: func(_ *config, all, later *views) {
		for _, v := range *later {
			mergeView(*all, v)
		}
	},
	Finish: func(_ *config, all *views, _ sdk.Window) any {
		cameras := slices.SortedFunc(maps.Values(*all), func(a, b view) int { return cmp.Compare(a.Camera, b.Camera) })
		return map[string][]view{"cameras": cameras}
	},
}

func init() { sdk.Register(plugin) }
func main() {}
