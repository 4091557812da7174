package main

import (
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/eventtime"
	"github.com/wasmark/wasmark/sdk/field"
	"github.com/wasmark/wasmark/sdk/raw"
)

const (
	// maxAggregates bounds the size of every event and accumulator.
	maxAggregates = 256
	// maxFields bounds the list of key fields and that of filters, which each record is compared with.
	maxFields = 64

	arrivalField = "$arrival"
)

var configKeys = []string{"time", "time_format", "time_zone", "key", "partition", "watermark", "where", "aggregates"}

// stats is a checked config. A column that the config does not name is nil.
type stats struct {
	columns
	time, partition, watermark *column
	byArrival                  bool
	times                      *eventtime.Parser
	unixFormat                 string // time_format, if it names a unit
	guessesTimes               bool   // there is no time_format
	key                        []*column
	filters                    []filter
	screens                    bool // records go through screen
	simple                     bool // extract may do without extractAny
	aggregates                 []aggregate
	inputs                     []aggregate // those that take something from a record
	aggregated                 []*column   // what they take, each once
	resultSize                 int         // the most that a result of plain cells takes

	joinedKey []byte
	merging   bool
	event     int    // where the value that add is at starts in its list
	cells     []cell // one for each aggregate
	other     cell   // what an accumulator is read into
}

// entry is a value of the config, with its place.
type entry struct {
	*field.Value
	pointer string
	path    string // as a person would say it: aggregates.total
}

func (e *entry) fail(problem string) error {
	return &raw.ConfigError{Pointer: e.pointer, Message: e.path + " " + problem}
}

func (e *entry) entries() (list []*entry) {
	escape := strings.NewReplacer("~", "~0", "/", "~1")
	for v := range e.All() {
		path := v.Name()
		if e.pointer != "" {
			path = e.path + "." + path
		}
		list = append(list, &entry{v, e.pointer + "/" + escape.Replace(v.Name()), path})
	}
	return list
}

// members returns the entries of a mapping, of which example shows one.
func (e *entry) members(most int, example string) ([]*entry, error) {
	if e.Kind() != field.Object {
		return nil, e.fail("is " + e.Kind().String() + ": write a mapping such as " + example)
	}
	list := e.entries()
	if len(list) > most {
		return nil, e.fail("has more than " + strconv.Itoa(most) + " entries: remove some")
	}
	for i, member := range list {
		if slices.ContainsFunc(list[:i], func(o *entry) bool { return o.Name() == member.Name() }) {
			return nil, member.fail("is given twice: remove one")
		}
	}
	return list, nil
}

// text returns a string or a number that is not empty.
func (e *entry) text(wanted string) (string, error) {
	text, err := e.Text()
	switch {
	case err != nil:
		return "", e.fail("is " + e.Kind().String() + ": write " + wanted)
	case len(text) == 0:
		return "", e.fail("is empty: write " + wanted)
	}
	return string(text), nil
}

func configure(config *abi.Config) (*stats, abi.Configured, error) {
	given, err := readKeys(config.JSON)
	if err != nil {
		return nil, abi.Configured{}, err
	}
	s := &stats{}
	for _, set := range []func(map[string]*entry, abi.Setting) error{
		s.setTime, s.setTimeFormat, s.setKey, s.setPartition, s.setWatermark, s.setFilters, s.setAggregates,
	} {
		if err := set(given, config.Settings); err != nil {
			return nil, abi.Configured{}, err
		}
	}
	s.screens = len(s.inEnvelope) > 0 || len(s.filters) > 0 || s.watermark != nil
	s.simple = !s.screens && s.time != nil && len(s.key) == 1 && s.partition == nil &&
		!slices.ContainsFunc(s.inputs, func(a aggregate) bool { return !a.numeric() })
	return s, abi.Configured{Fingerprint: s.fingerprint(), Summary: []byte(s.summary())}, nil
}

func readKeys(config []byte) (map[string]*entry, error) {
	given := map[string]*entry{}
	if len(config) == 0 || string(config) == "null" {
		return given, nil
	}
	root, err := field.Parse(config)
	if err != nil {
		return nil, err
	}
	members, err := (&entry{Value: root, path: "the config"}).members(maxFields, "{time: created_at, aggregates: {n: count}}")
	if err != nil {
		return nil, err
	}
	for _, e := range members {
		if !slices.Contains(configKeys, e.Name()) {
			return nil, &raw.ConfigError{Pointer: e.pointer, Message: "unknown key " + strconv.Quote(e.Name()) + ": " + suggest(e.Name(), configKeys)}
		}
		given[e.Name()] = e
	}
	return given, nil
}

func missing(key, fix string) error {
	return &raw.ConfigError{Message: key + " is missing: " + fix}
}

func (s *stats) setTime(given map[string]*entry, settings abi.Setting) (err error) {
	e, needed := given["time"], settings&abi.SettingUntimed != 0
	switch {
	case e == nil && needed:
		return missing("time", "name the field that holds the event time (time: created_at), or write time: $arrival")
	case e == nil:
		return nil
	case !needed:
		return e.fail("is not used, since the upstream pipeline gives each record its time: remove it")
	}
	if path, _ := e.Text(); string(path) != arrivalField {
		s.time, err = s.named(e)
		return err
	}
	if settings&abi.SettingArrival == 0 {
		return e.fail("is $arrival, but these records have no arrival time: give replay --arrival FIELD, or name a field here")
	}
	s.byArrival = true
	return nil
}

func (s *stats) setTimeFormat(given map[string]*entry, _ abi.Setting) (err error) {
	var zone *time.Location
	if e := given["time_zone"]; e != nil {
		const wanted = "an IANA name such as Europe/Berlin, or UTC"
		name, err := e.text(wanted)
		if err != nil {
			return err
		}
		if zone, err = time.LoadLocation(name); err != nil || name == "Local" {
			return e.fail(strconv.Quote(name) + " is not a known zone: write " + wanted)
		}
	}
	var format string
	e := given["time_format"]
	if e != nil {
		if format, err = e.text("unix_s, unix_ms, unix_us, unix_ns or a strftime layout"); err != nil {
			return err
		}
	}
	if s.times, err = eventtime.New(format, zone); err != nil {
		if near := nearest(format, []string{"unix_ms", "unix_us", "unix_ns", "unix_s"}); near != "" {
			return e.fail(strconv.Quote(format) + " is unknown: did you mean " + strconv.Quote(near) + "?")
		}
		if !strings.Contains(format, "%") {
			return e.fail("is wrong: " + err.Error() + "; for RFC 3339, leave time_format out")
		}
		return e.fail("is wrong: " + err.Error())
	}
	if s.guessesTimes = format == ""; !strings.Contains(format, "%") {
		s.unixFormat = format
	}
	return nil
}

func (s *stats) setKey(given map[string]*entry, _ abi.Setting) error {
	e := given["key"]
	if e == nil {
		return nil
	}
	fields := []*entry{e}
	if e.Kind() == field.Array {
		fields = e.entries()
	}
	if len(fields) > maxFields {
		return e.fail("lists more than " + strconv.Itoa(maxFields) + " fields: remove some")
	}
	for _, f := range fields {
		c, err := s.named(f)
		if err != nil {
			return err
		}
		s.key = append(s.key, c)
	}
	return nil
}

func (s *stats) setPartition(given map[string]*entry, settings abi.Setting) (err error) {
	e, needed := given["partition"], settings&abi.SettingPartition != 0
	switch {
	case e == nil && needed:
		return missing("partition", "watermark.partition_by is plugin, so name the field that holds the partition (partition: region)")
	case needed:
		s.partition, err = s.named(e)
	case e != nil: // checked all the same, but not required of records
		_, err = new(columns).named(e)
	}
	return err
}

func (s *stats) setWatermark(given map[string]*entry, settings abi.Setting) (err error) {
	if e := given["watermark"]; e != nil {
		s.watermark, err = s.named(e)
	} else if settings&abi.SettingPunctuated != 0 {
		err = missing("watermark", "watermark.strategy is punctuated, so name the field that carries one (watermark: complete_until)")
	}
	return err
}

func (s *stats) setFilters(given map[string]*entry, _ abi.Setting) error {
	if given["where"] == nil {
		return nil
	}
	members, err := given["where"].members(maxFields, "{status: ok, region: [east, west]}")
	if err != nil {
		return err
	}
	for _, e := range members {
		f, err := s.parseFilter(e)
		if err != nil {
			return err
		}
		s.filters = append(s.filters, f)
	}
	return nil
}

func (s *stats) setAggregates(given map[string]*entry, _ abi.Setting) error {
	const example = "{n: count, total: sum(amount)}"
	if given["aggregates"] == nil {
		return missing("aggregates", "say what to compute, such as aggregates: "+example)
	}
	members, err := given["aggregates"].members(maxAggregates, example)
	if err != nil {
		return err
	}
	if len(members) == 0 {
		return given["aggregates"].fail("is empty: say what to compute, such as " + example)
	}
	for _, e := range members {
		a, err := s.parseAggregate(e)
		if err != nil {
			return err
		}
		separator := ","
		if len(s.aggregates) == 0 {
			separator = "{"
		}
		a.member = []byte(separator + memberName(e.Name()))
		a.member = slices.Grow(a.member, 8) // finish copies whole words
		s.aggregates = append(s.aggregates, a)
		s.cells = append(s.cells, cell{function: a.function})
		if a.function != countAll {
			s.inputs = append(s.inputs, a)
		}
		for _, c := range a.columns() {
			if c.leftOut == nil {
				c.leftOut, s.aggregated = absenceWarning(c, "is left out of "+a.String()), append(s.aggregated, c)
			}
		}
		s.resultSize += len(a.member) + maxPlain
	}
	return nil
}

// fingerprint leaves out the aggregates' names, which are not part of an
// accumulator. Its first word is the version of the layouts in cell.go.
func (s *stats) fingerprint() []byte {
	text := []byte("stats1")
	for _, c := range s.key {
		text = strconv.AppendQuoteToASCII(append(text, " key "...), c.path)
	}
	for _, a := range s.aggregates {
		text = append(append(text, ' '), functions[a.function].name...)
		text = strconv.AppendInt(text, int64(a.keep), 10)
		for _, c := range a.columns() {
			text = strconv.AppendQuoteToASCII(text, c.path)
		}
	}
	hash := fnv.New64a()
	hash.Write(text)
	return strconv.AppendUint([]byte("stats1-"), hash.Sum64(), 16)
}

func (s *stats) summary() string {
	var computed, keys, conditions []string
	for _, a := range s.aggregates {
		computed = append(computed, a.String())
	}
	for _, c := range s.key {
		keys = append(keys, c.path)
	}
	for _, f := range s.filters {
		conditions = append(conditions, f.phrase)
	}
	text := "Computes " + enumerate(computed, "and")
	if len(keys) > 0 {
		text += " for each " + enumerate(keys, "and")
	}
	if len(conditions) > 0 {
		text += " where " + enumerate(conditions, "and")
	}
	for _, c := range s.aggregated {
		if c.looksLikeArithmetic() {
			text += ". " + strconv.Quote(c.path) + " is taken as the name of one field, since stats does no arithmetic"
		}
	}
	return text + "."
}
