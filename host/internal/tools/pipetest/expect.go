package pipetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/core/watermark"
)

// channel is one of a pipeline's three outputs.
type channel int

const (
	results channel = iota
	late
	rejected
	channels
)

var (
	channelKeys   = [channels]string{"results", "late", "rejected"}
	channelNouns  = [channels]string{"result", "late record", "rejection"}
	channelFields = [channels][]string{
		{"key", "start", "end", "value", "timing", "revision", "final", "replaces", "empty"},
		{"position", "payload", "reason", "time", "watermark", "events"},
		{"position", "payload", "reason", "time", "watermark", "key", "start", "end"},
	}
)

// expectation describes every output since the previous expect step.
type expectation struct {
	outputs [channels]wanted

	watermark     int64
	watermarkLine int // 0 if the watermark is not checked
}

// wanted is what one channel should have given. Its zero value expects no output.
type wanted struct {
	line     int
	any      bool
	count    int
	patterns []pattern // one for each output, or none if only the count is checked
}

// pattern describes an expected output. Only the fields that it lists are compared.
type pattern struct {
	line   int
	text   string
	fields map[string]any
}

// containing is an expected text that matches any text of which it is a part.
type containing string

func (e *expectation) canFail() bool {
	return e.watermarkLine > 0 || slices.ContainsFunc(e.outputs[:], func(w wanted) bool { return !w.any })
}

func readExpectation(v spec.Value) *expectation {
	e := &expectation{}
	if _, isText := v.Text(); isText {
		choose(v, "expectation", []string{"nothing"})
		return e
	}
	if entries, _ := v.Entries(); len(entries) == 0 {
		v.Failf("expect: give results, late, rejected or watermark beneath it, or write \"expect: nothing\"")
		return e
	}
	fields := v.Fields("expect", append(channelKeys[:], "watermark")...)
	for c, key := range channelKeys {
		if v, ok := fields[key]; ok {
			e.outputs[c] = readWanted(v, channel(c))
		}
	}
	if v, ok := fields["watermark"]; ok {
		e.watermarkLine = v.Line()
		switch word, _ := v.Text(); word {
		case "none":
			e.watermark = watermark.None
		case "end":
			e.watermark = watermark.End
		default:
			e.watermark, _ = readTime(v, ", none or end")
		}
	}
	return e
}

func readWanted(v spec.Value, c channel) wanted {
	w := wanted{line: v.Line()}
	if word, isText := v.Text(); isText || string(v.JSON()) == "null" {
		var err error
		w.any = word == "any"
		w.count, err = strconv.Atoi(word)
		if !w.any && (err != nil || w.count < 0) {
			v.Failf("%s: expected a list, a count or the word any, not %s", v.Key(), v.Describe())
		}
		return w
	}
	for _, item := range oneOrMany(v) {
		p := pattern{line: item.Line(), text: string(item.JSON()), fields: map[string]any{}}
		for name, value := range item.Fields("a "+channelNouns[c], channelFields[c]...) {
			p.fields[name] = readField(value)
		}
		w.count, w.patterns = w.count+1, append(w.patterns, p)
	}
	return w
}

func readField(v spec.Value) any {
	if v.Key() != "value" && string(v.JSON()) == "null" {
		v.Failf("%s: has no value; give it one, or remove it to accept any", v.Key())
		return nil
	}
	switch v.Key() {
	case "start", "end", "time", "watermark":
		t, _ := readTime(v, "")
		return humanize.UnixNano(t)
	case "key":
		return text(v)
	case "reason":
		return containing(text(v))
	case "timing":
		choose(v, "timing", []string{"early", "on_time", "late"})
	case "payload":
		if word, ok := v.Text(); ok {
			return word
		}
	case "replaces":
		spans := []any{}
		for _, item := range oneOrMany(v) {
			span := map[string]any{}
			for name, bound := range item.Fields("a replaced session", "start", "end") {
				span[name] = readField(bound)
			}
			spans = append(spans, span)
		}
		return spans
	}
	return decode(v.JSON())
}

// decode returns nil if data is not JSON.
func decode(data []byte) (value any) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	_ = dec.Decode(&value)
	return value
}

// differences lists how an output differs from p.
func (p *pattern) differences(output map[string]any) []string {
	got := maps.Clone(output)
	if _, ok := got["replaces"]; !ok {
		got["replaces"] = []any{}
	}
	if _, ok := got["empty"]; !ok {
		got["empty"] = false
	}
	if payload, ok := got["payload"].(string); ok {
		if _, isText := p.fields["payload"].(string); !isText {
			got["payload"] = decode([]byte(payload))
		}
	}
	return compare(nil, "", p.fields, got)
}

// compare appends the differences between want and got to found. At any depth, it ignores the keys of a map that want
// does not have.
func compare(found []string, path string, want, got any) []string {
	switch want := want.(type) {
	case map[string]any:
		if got, ok := got.(map[string]any); ok {
			return compareMaps(found, path, want, got)
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				found = compare(found, fmt.Sprintf("%s[%d]", path, i), want[i], got[i])
			}
			return found
		}
	case json.Number:
		if got, ok := got.(json.Number); ok && sameNumber(want, got) {
			return found
		}
	case containing:
		if got, _ := got.(string); strings.Contains(got, string(want)) {
			return found
		}
	default:
		if want == got {
			return found
		}
	}
	a, b := show(want), show(got)
	if a != b && norm.NFC.String(a) == norm.NFC.String(b) {
		return append(found, fmt.Sprintf("%s: expected %+q, got %+q, which looks the same but spells its accents another way", path,
			want, got))
	}
	return append(found, fmt.Sprintf("%s: expected %s, got %s", path, a, b))
}

func compareMaps(found []string, path string, want, got map[string]any) []string {
	for _, key := range slices.Sorted(maps.Keys(want)) {
		inner := strings.TrimPrefix(path+"."+key, ".")
		if value, ok := got[key]; ok {
			found = compare(found, inner, want[key], value)
		} else if meant := spec.Suggest(key, slices.Sorted(maps.Keys(got))); meant != "" {
			found = append(found, fmt.Sprintf("%s: there is no such field; did you mean %q?", inner, meant))
		} else {
			found = append(found, inner+": there is no such field")
		}
	}
	return found
}

// tolerance allows for floating-point rounding, so that 0.1 + 0.2 matches 0.3.
const tolerance = 1e-12

func sameNumber(a, b json.Number) bool {
	x, whole := new(big.Int).SetString(string(a), 10)
	if y, alsoWhole := new(big.Int).SetString(string(b), 10); whole && alsoWhole {
		return x.Cmp(y) == 0
	}
	f, errA := a.Float64()
	g, errB := b.Float64()
	return a == b || errA == nil && errB == nil && math.Abs(f-g) <= tolerance*math.Abs(f)
}

func show(value any) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(value) // it came from JSON
	return shorten(strings.TrimSpace(b.String()))
}

func shorten(text string) string { return humanize.Truncate(text, 400) }
