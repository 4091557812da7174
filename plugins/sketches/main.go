// Sketches estimates distinct counts, percentiles and the commonest values, in bounded space.
//
// The sketches are written here because the usual libraries depend on map order or on
// random numbers, and a plugin must give the same bytes every time.
package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk"
	"github.com/wasmark/wasmark/sdk/field"
)

// Together with the size of each sketch, these limit the size of an accumulator.
const (
	maxFields    = 16
	maxTextBytes = 256 // the longest value of a field that is listed under top
)

type config struct {
	Time        string    `json:"time"`
	Key         string    `json:"key"`
	Distinct    []string  `json:"distinct"`
	Quantiles   []string  `json:"quantiles"`
	Top         []string  `json:"top"`
	Percentiles []float64 `json:"percentiles"`
	K           int       `json:"k"`

	reader    field.Reader
	time, key *field.Value
	fields    map[string]*field.Value
}

func configure(c *config, setup *sdk.Setup) error {
	refuse := func(pointer, message string) error { return &sdk.ConfigError{Pointer: pointer, Message: message} }
	switch count := len(c.Distinct) + len(c.Quantiles) + len(c.Top); {
	case c.Time == "":
		return refuse("/time", "set time to the field that holds the event time")
	case count < 1 || count > maxFields:
		return refuse("", fmt.Sprintf("list 1 to %d fields in all under distinct, quantiles and top", maxFields))
	case c.K < 0 || c.K > maxCounters:
		return refuse("/k", fmt.Sprintf("k must be from 1 to %d", maxCounters))
	}
	for i, p := range c.Percentiles {
		if p < 0 || p > 100 {
			return refuse("/percentiles/"+strconv.Itoa(i), "a percentile must be from 0 to 100")
		}
	}
	c.K = cmp.Or(c.K, 10)
	if c.Percentiles == nil {
		c.Percentiles = []float64{50, 90, 99}
	}
	c.time, c.fields = c.reader.Field(c.Time), map[string]*field.Value{}
	setup.Fields = map[string]abi.Use{c.Time: abi.UseNumber}
	for _, name := range slices.Concat(c.Distinct, c.Top) {
		c.fields[name] = c.reader.Field(name)
		setup.Fields[name] |= abi.UseText
	}
	for _, name := range c.Quantiles {
		c.fields[name] = c.reader.Field(name)
		setup.Fields[name] = setup.Fields[name]&^abi.UseText | abi.UseNumber // percentiles need a number, even if a text would do elsewhere
	}
	if c.Key != "" {
		c.key = c.reader.Field(c.Key)
		setup.Fields[c.Key] |= abi.UseText | abi.UseKey
	}
	setup.Summary = fmt.Sprintf("Estimates distinct counts of %v, percentiles of %v and the commonest of %v.", c.Distinct, c.Quantiles, c.Top)
	// Percentiles and k only say what to report. They are left out of the fingerprint, so changing them keeps the open windows.
	setup.Fingerprint = fmt.Sprintf("%q", [][]string{{c.Key}, c.Distinct, c.Quantiles, c.Top})
	return nil
}

// sample holds what one record adds to the sketches. Its lists match the config's distinct, quantiles and top, entry for entry.
// An entry is nil if the field is missing or null in the record.
type sample struct {
	hashes  []*uint64
	numbers []*float64
	texts   []*string
}

func readFields[T any](c *config, names []string, convert func(*field.Value) (T, error)) ([]*T, error) {
	values := make([]*T, len(names))
	for i, name := range names {
		if v := c.fields[name]; v.Kind() != field.Missing && v.Kind() != field.Null {
			value, err := convert(v)
			if err != nil {
				return nil, err
			}
			values[i] = &value
		}
	}
	return values, nil
}

func hashOf(v *field.Value) (uint64, error) {
	text, err := v.Text()
	return hash(text), err
}

func textOf(v *field.Value) (string, error) {
	text, err := v.Text()
	if len(text) > maxTextBytes {
		err = fmt.Errorf("field %q has %d bytes, and top takes at most %d", v.Name(), len(text), maxTextBytes)
	}
	return string(text), err
}

func extract(c *config, r *sdk.Record, out *sdk.Emitter[sample]) error {
	if err := c.reader.Read(r.Payload); err != nil {
		return err
	}
	var key []byte
	var keyErr error
	if c.key != nil {
		key, keyErr = c.key.Text()
	}
	time, timeErr := c.time.Time(nil)
	hashes, hashErr := readFields(c, c.Distinct, hashOf)
	numbers, numberErr := readFields(c, c.Quantiles, (*field.Value).Float)
	texts, textErr := readFields(c, c.Top, textOf)
	out.Event(time, string(key), sample{hashes, numbers, texts})
	return cmp.Or(timeErr, keyErr, hashErr, numberErr, textErr)
}

// window is the accumulator. It has one sketch for each field that the config lists.
type window struct {
	count     uint64
	distinct  []distinct
	quantiles []quantiles
	top       []top
}

// updateEach calls update with each sketch and the part that has the same index. It creates the sketches if there are none yet.
func updateEach[S, P any](sketches *[]S, parts []P, update func(*S, P)) {
	if *sketches == nil {
		*sketches = make([]S, len(parts))
	}
	for i, part := range parts {
		update(&(*sketches)[i], part)
	}
}

// ifPresent wraps add, so that it skips a nil value.
func ifPresent[S, V any](add func(*S, V)) func(*S, *V) {
	return func(sketch *S, value *V) {
		if value != nil {
			add(sketch, *value)
		}
	}
}

func add(_ *config, w *window, e sdk.Event[sample]) {
	w.count++
	updateEach(&w.distinct, e.Value.hashes, ifPresent((*distinct).add))
	updateEach(&w.quantiles, e.Value.numbers, ifPresent((*quantiles).add))
	updateEach(&w.top, e.Value.texts, ifPresent((*top).add))
}

func merge(_ *config, w, later *window) {
	w.count += later.count
	updateEach(&w.distinct, later.distinct, (*distinct).merge)
	updateEach(&w.quantiles, later.quantiles, (*quantiles).merge)
	updateEach(&w.top, later.top, (*top).merge)
}

type result struct {
	Count     uint64                         `json:"count"`
	Distinct  map[string]float64             `json:"distinct,omitempty"`
	Quantiles map[string]map[string]*float64 `json:"quantiles,omitempty"`
	Top       map[string]ranking             `json:"top,omitempty"`
}

func finish(c *config, w *window, _ sdk.Window) any {
	r := result{w.count, map[string]float64{}, map[string]map[string]*float64{}, map[string]ranking{}}
	for i, d := range w.distinct {
		r.Distinct[c.Distinct[i]] = math.Round(d.estimate())
	}
	for i, q := range w.quantiles {
		r.Quantiles[c.Quantiles[i]] = map[string]*float64{}
		for _, p := range c.Percentiles {
			r.Quantiles[c.Quantiles[i]][fmt.Sprint("p", p)] = q.percentile(p)
		}
	}
	for i, t := range w.top {
		r.Top[c.Top[i]] = t.ranking(c.K)
	}
	return r
}

var plugin = sdk.Plugin[config, sample, window]{
	Name: "sketches", Configure: configure, Extract: extract, Add: add, Merge: merge, Finish: finish,
}

func init() { sdk.Register(plugin) }
func main() {}
