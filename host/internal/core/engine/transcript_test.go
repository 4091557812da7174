package engine_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/engine"
	"github.com/wasmark/wasmark/host/internal/core/spec"
)

// A transcript is the settings of a pipeline, a line "---", and commands, each
// followed by what it gave on indented lines. Times are seconds or RFC 3339,
// and T@A is a time T that arrives at A.
//
//	options [progress] [no-arrival] [from=T] [until=T] [start-by=A] [first-rules]
//	event T[@A] [key=K] [partition=P] [input=N] [times=N] [redriven] [partial]
//	time T[@A] …       a bare time
//	punctuate T[@A] …  a watermark from the plugin
//	skip @A            a record that gives nothing
//	bad [@A]           a record that the plugin rejects
//	upstream T@A [partial-until=T] [shard=N shards=N] …  a watermark message
//	tick A | end N | finish | restart [YAML that replaces a top-level setting] | due | counts | explain
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatal("no transcripts", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			file, err := os.ReadFile(path)
			must(t, err)
			want := strings.ReplaceAll(string(file), "\r\n", "\n")
			settings, script, _ := strings.Cut(want, "---\n")
			p := &player{t: t, settings: settings, options: engine.Options{Generation: 1, Arrival: true, LoadZone: time.LoadLocation}}
			for line := range strings.Lines(script) {
				if !strings.HasPrefix(line, " ") {
					p.out.WriteString(line)
					p.play(strings.TrimSpace(line))
				}
			}
			got := settings + "---\n" + p.out.String()
			if *update {
				must(t, os.WriteFile(path, []byte(got), 0o644))
			} else if diff := gocmp.Diff(want, got); diff != "" {
				t.Errorf("-want +got (go test -update accepts it):\n%s", diff)
			}
		})
	}
}

type player struct {
	t        *testing.T
	settings string
	options  engine.Options
	engine   *engine.Engine
	position uint64
	out      strings.Builder
}

func (p *player) say(format string, args ...any) { fmt.Fprintf(&p.out, "    "+format+"\n", args...) }

func (p *player) pipeline() *spec.Pipeline { return pipeline(p.t, p.settings) }

func (p *player) play(line string) {
	if line == "" || line[0] == '#' {
		return
	}
	command, rest, _ := strings.Cut(line, " ")
	first, _, _ := strings.Cut(rest, " ")
	args := map[string]string{}
	for word := range strings.FieldsSeq(rest) {
		name, value, _ := strings.Cut(word, "=")
		args[name] = cmp.Or(value, "true")
	}
	if command == "options" {
		o := &p.options
		o.SendWatermarks, o.Arrival = args["progress"] != "", args["no-arrival"] == ""
		o.From, o.HasFrom = p.time(args["from"])
		o.Until, o.HasUntil = p.time(args["until"])
		o.StartBy, _ = p.time(args["start-by"])
		o.Rules = engine.NewestRules
		if args["first-rules"] != "" {
			o.Rules = engine.FirstRules
		}
		return
	}
	var err error
	if p.engine == nil {
		p.options.Emit = p.emit
		p.engine, err = engine.New(p.pipeline(), counter, p.options)
		must(p.t, err)
	}
	before := p.engine.Watermark()
	switch command {
	case "tick":
		now, _ := p.time(first)
		err = p.engine.Tick(now)
	case "end":
		err = p.engine.EndInput(p.number(first))
	case "finish":
		err = p.engine.Finish()
	case "restart":
		p.restart(rest)
	case "due":
		at, _ := p.engine.NextDue()
		p.say("due %s", show(at))
	case "counts":
		p.counts()
	case "explain":
		text, err := json.MarshalIndent(p.engine.Explain(5), "    ", " ")
		must(p.t, err)
		p.say("%s", text)
	default:
		err = p.engine.Process(p.batch(command, first, args))
	}
	must(p.t, err)
	if w := p.engine.Watermark(); w != before || command == "event" {
		p.say("W=%s", show(w))
	}
}

func (p *player) batch(command, when string, args map[string]string) *engine.Batch {
	timeText, arrivalText, _ := strings.Cut(when, "@")
	o := abi.Output{Key: []byte(cmp.Or(args["key"], "k")), Partition: []byte(args["partition"])}
	o.Time, _ = p.time(timeText)
	var known bool
	o.Kind, known = map[string]abi.Kind{"event": abi.KindEvent, "time": abi.KindTime, "punctuate": abi.KindWatermark}[command]
	r := record(o)
	if args["partial"] != "" {
		r.Payload = partialResult(r.Payload)
	}
	r.Input, r.Redriven = p.number(cmp.Or(args["input"], "0")), args["redriven"] != ""
	r.Arrival, r.HasArrival = p.time(arrivalText)
	b := new(engine.Batch)
	switch {
	case command == "upstream":
		m := engine.WatermarkMessage{Input: r.Input, Arrival: r.Arrival, Watermark: o.Time}
		m.PartialUntil, m.HasPartialUntil = p.time(args["partial-until"])
		m.Shard, m.Shards = uint8(p.number(cmp.Or(args["shard"], "0"))), uint8(p.number(cmp.Or(args["shards"], "1")))
		b.AddWatermark(m)
		return b
	case command == "skip":
		r.Payload = nil
	case command == "bad":
		r.Payload = []byte("bad the time is missing")
	case !known:
		p.t.Fatalf("there is no command %q", command)
	}
	for range p.number(cmp.Or(args["times"], "1")) {
		p.position++
		r.Position = p.position
		b.Add(r)
	}
	return b
}

func (p *player) restart(change string) {
	if name, _, ok := strings.Cut(change, ":"); ok {
		settings := change + "\n"
		for line := range strings.Lines(p.settings) {
			if !strings.HasPrefix(line, name+":") {
				settings += line
			}
		}
		p.settings = settings
	}
	snapshot, err := p.engine.Snapshot(nil)
	must(p.t, err)
	p.engine, err = engine.Restore(p.pipeline(), counter, p.options, snapshot)
	must(p.t, err)
}

func (p *player) counts() {
	text, err := json.Marshal(p.engine.Counts())
	must(p.t, err)
	var shown []string
	for field := range strings.SplitSeq(strings.NewReplacer(`"`, "", ":", "=").Replace(string(text[1:len(text)-1])), ",") {
		if !strings.HasSuffix(field, "=0") {
			shown = append(shown, field)
		}
	}
	p.say("%s", strings.Join(shown, " "))
}

func (p *player) emit(o *engine.Output) error {
	switch o.Kind {
	case engine.Result:
		var r result
		if err := json.Unmarshal(o.Body, &r); err != nil {
			return err
		}
		line := fmt.Sprintf("%s %s %s %s revision %d", r.Key, showSpan(r.Start, r.End), r.Value, r.Timing, r.Revision)
		if r.Final {
			line += ", final"
		}
		if r.Partial {
			line += ", partial"
		}
		for _, s := range r.Replaces {
			line += ", replaces " + showSpan(s.Start, s.End)
		}
		p.say("%s", line)
	case engine.LateRecord:
		p.say("late: record %d, time %s, watermark %s", o.Record.Position, show(o.Time), show(o.Watermark))
	case engine.RejectedRecord:
		p.say("rejected: record %d: %s", o.Record.Position, o.Reason)
	case engine.WatermarkOutput:
		line := "watermark message " + show(o.Watermark)
		if o.HasPartialUntil {
			line += ", partial until " + show(o.PartialUntil)
		}
		p.say("%s", line)
	default:
		return fmt.Errorf("unexpected output %+v", o)
	}
	return nil
}

func (p *player) number(text string) int {
	n, err := strconv.Atoi(text)
	must(p.t, err)
	return n
}

func (p *player) time(text string) (t int64, ok bool) {
	if text == "" {
		return 0, false
	}
	if text == "∞" {
		return infinity, true
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at.UnixNano(), true
	}
	d, err := time.ParseDuration(text + "s")
	must(p.t, err)
	return int64(d), true
}

func showSpan(start, end time.Time) string {
	return "[" + show(start.UnixNano()) + "," + show(end.UnixNano()) + ")"
}

func show(t int64) string {
	switch {
	case t == minusInfinity:
		return "none"
	case t == infinity:
		return "∞"
	case t > 1e17:
		return time.Unix(0, t).UTC().Format(time.RFC3339Nano)
	}
	return strconv.FormatFloat(float64(t)/1e9, 'f', -1, 64)
}
