package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

const (
	cameraCount = 40
	culprit     = 13 // the camera with the wrong clock
)

// A cameraSite makes up frames that each show one object, and knows where those of sound cameras belong.
type cameraSite struct {
	skew   time.Duration
	frames int
	want   map[int]string // by object: its camera and window
}

func cameraName(camera int) string { return fmt.Sprintf("cam-%02d", camera) }

func sighting(camera string, start time.Time) string {
	return camera + " " + start.UTC().Format(time.RFC3339Nano)
}

// film returns one message. Odd cameras write JSON, and even ones XML with no zone.
func (s *cameraSite) film(camera int, times ...time.Time) *nats.Msg {
	var frames []string
	for _, at := range times {
		s.frames++
		if camera == culprit {
			at = at.Add(s.skew)
		} else {
			s.want[s.frames] = sighting(cameraName(camera), at.Truncate(100*time.Millisecond))
		}
		format := []string{`<v:Frame UtcTime="%s"><v:Object ObjectId="%d"/></v:Frame>`, `{"@UtcTime":"%sZ","Object":[{"@ObjectId":%d}]}`}[camera%2]
		frames = append(frames, fmt.Sprintf(format, at.UTC().Format("2006-01-02T15:04:05.000"), s.frames))
	}
	payload := `{"Frame":[` + strings.Join(frames, ",") + `]}`
	if camera%2 == 0 {
		payload = `<v:MetadataStream xmlns:v="http://www.onvif.org/ver10/schema"><v:VideoAnalytics>` + strings.Join(frames, "") + `</v:VideoAnalytics></v:MetadataStream>`
	}
	return &nats.Msg{Subject: "cameras." + cameraName(camera), Data: []byte(payload)}
}

// check holds the last result of each window to exactly the frames of the sound cameras, and wants some to be corrections.
func (s *cameraSite) check(t *testing.T, results []string) error {
	type cameraResult struct {
		Start    time.Time
		Revision int
		Value    struct {
			Cameras []struct {
				Camera  string
				Frames  int
				Objects []struct{ ID int }
			}
		}
	}
	last := map[time.Time]cameraResult{}
	for _, text := range results {
		var r cameraResult
		harness.Must(t, "read "+text, json.Unmarshal([]byte(text), &r))
		last[r.Start] = r
	}
	got, frames := map[int]string{}, 0
	for start, r := range last {
		for _, c := range r.Value.Cameras {
			frames += c.Frames
			for _, object := range c.Objects {
				got[object.ID] = sighting(c.Camera, start)
			}
		}
	}
	if !maps.Equal(s.want, got) || frames != len(s.want) {
		return fmt.Errorf("%d frames of %d are counted (-want +got):\n%s", frames, len(s.want), cmp.Diff(s.want, got))
	}
	if len(results) == len(last) {
		return errors.New("no window was corrected, so the outage had no effect")
	}
	return nil
}

func TestCamerasExample(t *testing.T) {
	t.Parallel()
	dir := exampleIn(t, "cameras", harness.GoPlugin(t, "./plugins/cameras"))
	operator{t: t, dir: dir}.does("test").has("3 tests passed")
	for name, skew := range map[string]time.Duration{"fast": 10 * time.Minute, "slow": -10 * time.Minute} {
		for kind, test := range map[string]func(*testing.T, string, *cameraSite){"replayed": replayCameras, "live": serveCameras} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				t.Parallel()
				test(t, dir, &cameraSite{skew: skew, want: map[int]string{}})
			})
		}
	}
}

// replayCameras runs on virtual time, so that cameras can come and go, and the outage can last for minutes.
func replayCameras(t *testing.T, dir string, site *cameraSite) {
	type captured struct {
		Version int       `json:"wasmark_capture"`
		Subject string    `json:"subject"`
		Arrival time.Time `json:"arrival"`
		Payload string    `json:"payload"`
	}
	random := rand.New(rand.NewPCG(1, 1))
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	begin := time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)
	down, up := begin.Add(4*time.Second), begin.Add(4*time.Minute)
	var messages []captured
	for camera := range cameraCount {
		// A camera comes back in its own time, and sends in one go what it has kept.
		back := up.Add(upTo(3 * time.Second))
		for at := begin.Add(upTo(3 * time.Second)); at.Before(up.Add(6 * time.Second)); at = at.Add(500 * time.Millisecond) {
			times := []time.Time{at.Add(-60 * time.Millisecond), at}
			m, arrival := site.film(camera, times[random.IntN(2):]...), at.Add(upTo(100*time.Millisecond))
			if arrival.After(down) && arrival.Before(back) {
				arrival = back
			}
			messages = append(messages, captured{1, m.Subject, arrival, string(m.Data)})
			if at.After(down) && at.Before(up) {
				at = at.Add(min(upTo(3*time.Minute), up.Sub(at)))
			} else if random.IntN(8) == 0 {
				at = at.Add(upTo(4 * time.Second)) // gone, mostly for longer than idle_timeout
			}
		}
	}
	slices.SortStableFunc(messages, func(a, b captured) int { return a.Arrival.Compare(b.Arrival) })
	var capture strings.Builder
	for _, m := range messages {
		harness.Must(t, "write the capture", json.NewEncoder(&capture).Encode(m))
	}
	aside := filepath.Join(t.TempDir(), "aside.ndjson")
	flag := "--late"
	if site.skew > 0 {
		flag = "--rejected"
	}
	out := operator{t: t, dir: dir, input: capture.String()}.run("replay pipeline.yaml -", flag, aside)
	if err := site.check(t, slices.Collect(strings.Lines(out.Stdout))); err != nil || out.Code != 0 {
		t.Errorf("%v\n%s", err, out.Stderr)
	}
	if got, want := strings.Count(readText(t, aside), "\n"), strings.Count(capture.String(), cameraName(culprit)); got != want {
		t.Errorf("%s has %d records, want the culprit's %d", flag, got, want)
	}
}

// serveCameras cuts the cameras off from a real broker until the watermark has passed the frames that they hold.
func serveCameras(t *testing.T, dir string, site *cameraSite) {
	host := harness.Serve(t)
	o := newOperator(t, host, cameraName(culprit))
	client, network := harness.Connect(t, host.NATS), harness.StartProxy(t, host.NATS)
	client.CreateStream(jetstream.StreamConfig{Name: "CAMERAS", Subjects: []string{"cameras.>"}})
	o.does("apply --wait -f", filepath.Join(dir, "pipeline.yaml"))
	round := func(from, to int) (messages []*nats.Msg) {
		for camera := from; camera < to; camera++ {
			messages = append(messages, site.film(camera, time.Now()))
		}
		return messages
	}
	awaitWatermark := func() {
		past := time.Now().Add(100 * time.Millisecond)
		harness.Eventually(t, func() error {
			var status struct{ Watermark time.Time }
			o.does("status cameras --json").decode(&status)
			if status.Watermark.Before(past) {
				return fmt.Errorf("the watermark is %s", status.Watermark)
			}
			return nil
		})
	}

	before := harness.Connect(t, network.URL())
	before.PublishAll(slices.Values(round(0, cameraCount-5)))
	network.Cut()
	held := round(5, cameraCount)
	awaitWatermark()
	network.Heal()
	cameras := harness.Connect(t, network.URL())
	cameras.PublishAll(slices.Values(held))

	blame := `Partition "¤" has held the watermark back`
	if site.skew > 0 {
		blame = `partition "¤": the event time`
	}
	// The slow camera is to blame for as long as it sends.
	harness.Eventually(t, func() error {
		cameras.PublishAll(slices.Values(round(0, cameraCount)))
		time.Sleep(250 * time.Millisecond) // the cameras' frame rate
		return o.does("status cameras").lacks(blame)
	})
	awaitWatermark()
	harness.Eventually(t, func() error {
		var results []string
		for _, m := range client.Read("RESULTS", "results.cameras") {
			results = append(results, m.Data)
		}
		return site.check(t, results)
	})
}
