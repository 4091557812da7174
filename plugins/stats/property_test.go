package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/sdktest"
)

var (
	modelSeed   = flag.Uint64("model.seed", 1, "the seed of the first round of each test against the model")
	modelRounds = flag.Int("model.rounds", 0, "the number of rounds of each test against the model, if not the usual one")
)

// wantsFewRounds reports whether the tests run with -short or under the race detector.
func wantsFewRounds() bool {
	info, ok := debug.ReadBuildInfo()
	return testing.Short() || ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// modelRound is one round of a property test, which has a seed of its own.
type modelRound struct {
	*sqlGenerator
	t    *testing.T
	seed uint64
	log  []any          // the configs and records so far, for the message of a failure
	seen map[string]int // how often each kind of outcome was checked in all rounds
}

// forRounds runs a property, and then checks that it met each kind of outcome at least so often in 100 rounds.
func forRounds(t *testing.T, rounds int, least map[string]int, property func(*modelRound)) {
	if wantsFewRounds() {
		rounds = max(rounds/3, 100)
	}
	if *modelRounds > 0 {
		rounds = *modelRounds
	}
	seen := map[string]int{}
	for i := range uint64(rounds) {
		seed := *modelSeed + i
		property(&modelRound{sqlGenerator: &sqlGenerator{Rand: rand.New(rand.NewPCG(seed, 0))}, t: t, seed: seed, seen: seen})
	}
	t.Logf("%d rounds: %v", rounds, seen)
	for outcome, n := range least {
		if want := n * (rounds / 100); seen[outcome] < want {
			t.Errorf("%q was seen %d times in %d rounds, want at least %d", outcome, seen[outcome], rounds, want)
		}
	}
}

func (r *modelRound) fail(format string, args ...any) {
	r.t.Helper()
	var log strings.Builder
	for _, line := range r.log {
		fmt.Fprintln(&log, line)
	}
	r.t.Fatalf("%s\n%sRepeat this with: go test ./plugins/stats -run %s -model.seed %d -model.rounds 1",
		fmt.Sprintf(format, args...), &log, r.t.Name(), r.seed)
}

// bytes returns what a call gave that must not fail.
func (r *modelRound) bytes(b []byte, err error) []byte {
	r.t.Helper()
	if err != nil {
		r.fail("%v", err)
	}
	return b
}

func (r *modelRound) open(config string) *sdktest.Host {
	r.t.Helper()
	if !slices.Contains(r.log, any(config)) {
		r.log = append(r.log, config)
	}
	host, err := sdktest.Open(plugin.Instance(), config, abi.SettingUntimed)
	if err != nil {
		r.fail("the config is refused: %v", err)
	}
	return host
}

func extractEvents(host *sdktest.Host, message abi.Record) ([]abi.Output, error) {
	outputs, err := host.Extract(message)
	return slices.DeleteFunc(outputs, func(out abi.Output) bool { return out.Kind != abi.KindEvent }), err
}

func finishWindow(host *sdktest.Host, accumulator []byte) (string, error) {
	start := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC).UnixNano()
	return host.Finish(abi.Window{Start: start, End: start + int64(time.Minute), Timing: abi.OnTime, Final: true, Accumulator: accumulator})
}

// extract checks that the plugin and the model keep, drop and reject the same records. It returns the events of each.
func (r *modelRound) extract(host *sdktest.Host, c *modelConfig, records []modelRecord) (got []abi.Output, want []*modelEvent) {
	r.t.Helper()
	for _, record := range records {
		event, scope := c.extract(record)
		if scope.unsure {
			r.seen["unsure record"]++
			continue
		}
		r.log = append(r.log, record)
		events, err := extractEvents(host, record.message(record.payload()))
		switch {
		case scope.faults != nil:
			if err == nil || !slices.ContainsFunc(scope.faults, func(field string) bool { return strings.Contains(err.Error(), field) }) {
				r.fail("the last record gives the error %v, want one that names one of %q", err, scope.faults)
			}
			r.seen["rejected record"]++
			r.log = r.log[:len(r.log)-1]
		case err != nil:
			r.fail("the last record is rejected: %v", err)
		case event == nil && len(events) == 0:
			r.seen["dropped record"]++
			r.log = r.log[:len(r.log)-1]
		case event != nil && len(events) == 1:
			r.seen["event"]++
			got, want = append(got, events[0]), append(want, event)
		default:
			r.fail("the last record gives %d events, but the model disagrees on whether it meets where", len(events))
		}
	}
	return got, want
}

// check compares the result of an accumulator with the model's.
func (r *modelRound) check(how string, host *sdktest.Host, accumulator []byte, c *modelConfig, want modelWindow) {
	r.t.Helper()
	result, err := finishWindow(host, accumulator)
	switch {
	case want.unsure || err != nil && slices.ContainsFunc(want.entries, func(e modelEntry) bool { return e.unsure }):
		r.seen["unsure window"]++
	case want.rejected != (err != nil):
		r.fail("%s, the window gives %s and the error %v; the model rejects it: %t", how, result, err, want.rejected)
	case want.rejected:
		r.seen["rejected window"]++
	case want.heldBack != (result == ""):
		r.fail("%s, the window gives %q; the model holds it back: %t", how, result, want.heldBack)
	case want.heldBack:
		r.seen["window held back"]++
	default:
		r.checkEntries(how, result, c, want.entries)
	}
}

func (r *modelRound) checkEntries(how, result string, c *modelConfig, want []modelEntry) {
	r.t.Helper()
	decoder := json.NewDecoder(strings.NewReader(result))
	decoder.UseNumber()
	if _, err := decoder.Token(); err != nil || !json.Valid([]byte(result)) {
		r.fail("%s, the result is not JSON: %s", how, result)
	}
	for i, entry := range want {
		var got any
		if name, _ := decoder.Token(); name != c.selects[i].text || decoder.Decode(&got) != nil {
			r.fail("%s, the result lacks %s in its place: %s", how, c.selects[i].text, result)
		}
		if entry.unsure {
			r.seen["unsure entry"]++
			continue
		}
		if !entry.value.matches(got) {
			r.fail("%s, %s is %s, want %v", how, c.selects[i].text, asJSON(got), entry.value)
		}
		r.seen[entry.value.outcome()]++
		if n := c.selects[i].means; n.isAggregate() && !entry.value.isNull() {
			r.seen[n.op]++
		}
	}
	if decoder.More() {
		r.fail("%s, the result has more entries than select: %s", how, result)
	}
}

// outcome names the kind of a value. A float that the model knows only roughly proves little, so it is counted apart.
func (v modelValue) outcome() string {
	switch {
	case v.float && v.slack > 1e-9*magnitudeOf(v.number):
		return "rough float"
	case v.float:
		return "float"
	case v.kind == sqlNumber && len(v.text) > 19:
		return "long decimal"
	}
	return []string{"null", "decimal", "text", "boolean", "array or object"}[v.kind]
}

// addInBatches adds events in calls of random sizes.
func (r *modelRound) addInBatches(host *sdktest.Host, accumulator []byte, events []abi.Output) []byte {
	r.t.Helper()
	for len(events) > 0 {
		n := 1 + r.IntN(oneOf(r.Rand, 1, len(events)))
		accumulator, events = r.bytes(host.Add(accumulator, events[:n]...)), events[n:]
	}
	return accumulator
}

// addInPanes spreads events over panes, of which one may have begun, and merges those in a random tree. Some merges come
// between the events, as those of sessions do.
func (r *modelRound) addInPanes(host *sdktest.Host, begun []byte, events []abi.Output) []byte {
	r.t.Helper()
	var panes [][]byte
	if begun != nil {
		panes = append(panes, begun)
	}
	mergeSome := func() {
		r.Shuffle(len(panes), func(i, j int) { panes[i], panes[j] = panes[j], panes[i] })
		n := 2 + r.IntN(len(panes)-1)
		panes = append(panes[n:], r.bytes(host.Merge(panes[:n]...)))
	}
	for _, event := range events {
		i := r.IntN(len(panes) + 1)
		if i == len(panes) {
			panes = append(panes, nil)
		}
		panes[i] = r.bytes(host.Add(panes[i], event))
		if len(panes) > 1 && r.chance(10) {
			mergeSome()
		}
	}
	for len(panes) > 1 {
		mergeSome()
	}
	return panes[0]
}

// checkBatchings checks a window whose events are added at once, in batches and in panes. It returns the first accumulator.
func (r *modelRound) checkBatchings(config string, events []abi.Output, c *modelConfig, want modelWindow) []byte {
	r.t.Helper()
	host := r.open(config)
	atOnce := r.bytes(host.Add(nil, events...))
	r.check("with all events in one call", host, atOnce, c, want)
	if batched := r.addInBatches(r.open(config), nil, events); !bytes.Equal(batched, atOnce) {
		r.fail("the accumulator is %x after several calls, and %x after one", batched, atOnce)
	}
	r.check("after merging", host, r.addInPanes(host, nil, events), c, want)
	return atOnce
}

func TestResultsAreTheModelsInAnyBatching(t *testing.T) {
	least := map[string]int{
		"event": 300, "dropped record": 50, "rejected record": 20, "window held back": 3,
		"null": 20, "decimal": 100, "long decimal": 1, "float": 10, "text": 15, "boolean": 5,
	}
	for _, op := range sqlAggregates {
		least[op] = 2
	}
	forRounds(t, 600, least, func(r *modelRound) {
		c := r.config()
		config := c.json(r.Rand)
		if events, modelEvents := r.extract(r.open(config), c, r.records()); len(events) > 0 {
			r.checkBatchings(config, events, c, c.finish(modelEvents, nil))
		}
	})
}

// An aggregate hides much of what its argument was for each record. Here each record is a window of its own.
func TestExpressionsAreTheModels(t *testing.T) {
	least := map[string]int{"rejected record": 20, "null": 80, "decimal": 100, "long decimal": 2, "float": 5, "text": 50, "boolean": 50}
	forRounds(t, 600, least, func(r *modelRound) {
		c := r.config()
		c.where = nil
		x := r.expression(oneOf(r.Rand, sqlNumber, sqlNumber, sqlText, sqlBoolean), 1+r.IntN(4))
		c.setSelect([]*sqlNode{sqlName("out", sqlOf("first", x.typ, x))}, nil)
		host := r.open(c.json(r.Rand))
		for _, record := range r.records() {
			r.log = r.log[:1]
			if events, modelEvents := r.extract(host, c, []modelRecord{record}); len(events) > 0 {
				r.check("for one record", host, r.bytes(host.Add(nil, events...)), c, c.finish(modelEvents, nil))
			}
		}
	})
}

func TestChangingSelectKeepsWhatItCan(t *testing.T) {
	forRounds(t, 300, map[string]int{"kept entry": 60, "added entry": 40, "decimal": 25}, func(r *modelRound) {
		before := r.config()
		after := *before
		for i, n := range r.aggregates {
			if strings.HasSuffix(n.op, "percentile") {
				r.aggregates[i] = &sqlNode{op: n.op, typ: n.typ, args: []*sqlNode{n.args[0], r.share()}, filter: n.filter}
			}
		}
		r.addAggregates(r.IntN(3))
		r.chooseSelect(&after, "new")
		var added []string
		for id := range after.uses {
			if _, kept := before.uses[id]; !kept {
				added = append(added, id)
			}
		}

		oldConfig := before.json(r.Rand)
		oldHost := r.open(oldConfig)
		early, modelEarly := r.extract(oldHost, before, r.records())
		if len(early) == 0 {
			return
		}
		host := r.open(after.json(r.Rand))
		late, modelLate := r.extract(host, &after, r.records())

		old := abi.Migration{Fingerprint: []byte(oldHost.Fingerprint), Config: []byte(oldConfig)}
		sentences, err := host.Diff(old)
		if err != nil {
			r.fail("diff: %v", err)
		}
		words := strings.FieldsFunc(strings.Join(sentences, " "), func(c rune) bool { return strings.ContainsRune(" ,.:;\"`", c) })
		for _, entry := range after.selects {
			if entry.usesAny(added) != slices.Contains(words, entry.text) {
				r.fail("diff says %q; %s has an added aggregate: %t", sentences, entry.text, entry.usesAny(added))
			}
			r.seen[map[bool]string{false: "kept entry", true: "added entry"}[entry.usesAny(added)]]++
		}

		accumulator := r.carryOver(oldConfig, r.bytes(oldHost.Add(nil, early...)), host)
		// Each sdktest.Host numbers its events from 1. This uses up the positions that the early events have.
		r.bytes(host.Add(nil, slices.Repeat(late, len(early))...))
		want := after.finish(slices.Concat(modelEarly, modelLate), added)
		r.check("after the change", host, r.addInBatches(host, accumulator, late), &after, want)
		r.check("after the change and merging", host, r.addInPanes(host, accumulator, late), &after, want)
	})
}

// carryOver returns an accumulator of an old config as a host would hand it to the new one.
func (r *modelRound) carryOver(oldConfig string, accumulator []byte, host *sdktest.Host) []byte {
	r.t.Helper()
	fingerprint := r.open(oldConfig).Fingerprint
	if abi.Compatible(fingerprint, host.Fingerprint) {
		return accumulator
	}
	return r.bytes(host.Migrate(abi.Migration{Fingerprint: []byte(fingerprint), Config: []byte(oldConfig), Accumulator: accumulator}))
}

// sameResult checks that two accumulators give the same result, or that both are rejected.
func (r *modelRound) sameResult(how string, host *sdktest.Host, accumulator []byte, other *sdktest.Host, otherAccumulator []byte) {
	r.t.Helper()
	got, err := finishWindow(host, accumulator)
	want, wantErr := finishWindow(other, otherAccumulator)
	if got != want || (err == nil) != (wantErr == nil) {
		r.fail("%s, the result is %s (error: %v), want %s (error: %v)", how, got, err, want, wantErr)
	}
	if got != "" {
		r.seen["result"]++
	}
}

func TestEachIsTheSameAsSeparateRecords(t *testing.T) {
	forRounds(t, 200, map[string]int{"result": 40, "rejected record": 10, "event": 200}, func(r *modelRound) {
		c := r.config()
		form := oneOf(r.Rand, "member", "member", "array", "lines")
		single := r.open(c.json(r.Rand))
		each := r.open(c.json(r.Rand, `"each": `+map[string]string{"member": `"items"`, "array": `"."`, "lines": `"."`}[form]))
		var got, want []abi.Output
		for records := range slices.Chunk(r.records(), 1+r.IntN(4)) {
			message := r.combine(records, form)
			r.log = append(r.log, string(message.Payload))
			events, err := extractEvents(each, message)
			var separate []abi.Output
			rejected := false
			for _, record := range records {
				one, err := extractEvents(single, record.message(record.payload()))
				separate, rejected = append(separate, one...), rejected || err != nil
			}
			if rejected != (err != nil) {
				r.fail("the last record gives the error %v; one of its elements alone is rejected: %t", err, rejected)
			}
			if rejected {
				r.seen["rejected record"]++
				continue
			}
			if !slices.EqualFunc(events, separate, func(a, b abi.Output) bool { return a.Time == b.Time }) {
				r.fail("the last record gives the events %v, want %v", events, separate)
			}
			r.seen["event"] += len(events)
			got, want = append(got, events...), append(want, separate...)
		}
		if len(want) > 0 {
			r.sameResult("with each", each, r.bytes(each.Add(nil, got...)), single, r.bytes(single.Add(nil, want...)))
		}
	})
}

// combine returns one message with the records as its elements. It changes them to have what they inherit from that message.
func (r *modelRound) combine(records []modelRecord, form string) abi.Record {
	outer := modelRecord{fields: map[string]string{}}
	for _, name := range []string{"$subject", "$header.x-unit", "qty", "city", "paid", "`net weight`"} {
		if value, ok := records[0].fields[name]; ok && (name[0] == '$' || form == "member" && r.chance(50)) {
			outer.fields[name] = value
		}
	}
	var elements []string
	for i, record := range records {
		maps.DeleteFunc(record.fields, func(name, _ string) bool { return name[0] == '$' || outer.fields[name] != "" && r.chance(50) })
		elements = append(elements, record.payload())
		records[i].fields = maps.Clone(outer.fields)
		maps.Copy(records[i].fields, record.fields)
	}
	array := "[" + strings.Join(elements, ",") + "]"
	switch form {
	case "array":
		return outer.message(array)
	case "lines":
		return outer.message(strings.Join(elements, "\n"))
	}
	members := outer.members()
	return outer.message("{" + strings.Join(slices.Insert(members, r.IntN(len(members)+1), `"items":`+array), ",") + "}")
}

// shortForm returns a config with aggregates and the map form of where, and the equal one with select.
func (r *modelRound) shortForm() (string, *modelConfig) {
	c := &modelConfig{nulls: []string{"", " ", "NA", " NA"}}
	var entries []string
	var selects []*sqlNode
	for i := range 1 + r.IntN(5) {
		op := oneOf(r.Rand, "count(*)", "count", "sum", "avg", "min", "max", "stddev", "first", "last", "top")
		field := oneOf(r.Rand, sqlFields[sqlNumber]...)
		n, short := sqlOf(op, sqlAny, sqlField(field)), op+"("+strings.Trim(field, "`")+")"
		switch op {
		case "count(*)":
			n, short = sqlOf(op, sqlNumber), "count"
		case "min", "max":
			n = sqlOf(op, sqlNumber, sqlOf("as number", sqlNumber, sqlField(field)))
		case "top":
			c.lets = []*sqlNode{sqlName(wholeField, sqlOf("as number", sqlNumber, sqlField(wholeField)))}
			n, short = sqlOf(op, sqlNested, sqlConstant("2"), sqlField("$subject"), c.lets[0]), "top(2, $subject, "+wholeField+")"
		}
		selects = append(selects, sqlName(fmt.Sprint("out", i), n))
		entries = append(entries, fmt.Sprintf(`"out%d": %q`, i, short))
	}
	c.setSelect(selects, nil)
	where := ""
	if r.chance(50) {
		subject := sqlField("$subject")
		c.where = sqlOf("or", sqlBoolean, sqlOf("=", sqlBoolean, subject, sqlString("a")), sqlOf("=", sqlBoolean, subject, sqlString("7")))
		where = `"where": {"$subject": ["a", "7"]}, `
	}
	return `{"time": "ts", ` + where + `"aggregates": {` + strings.Join(entries, ", ") + `}}`, c
}

func TestAggregatesAreTheSameAsSelect(t *testing.T) {
	forRounds(t, 200, map[string]int{"result": 60, "rejected record": 10, "dropped record": 50, "event": 400}, func(r *modelRound) {
		config, c := r.shortForm()
		short, long := r.open(config), r.open(c.json(r.Rand))
		records := r.records()
		shortEvents, modelEvents := r.extract(short, c, records)
		longEvents, _ := r.extract(long, c, records)
		if len(modelEvents) == 0 {
			return
		}
		accumulator := r.checkBatchings(config, shortEvents, c, c.finish(modelEvents, nil))
		r.sameResult("with aggregates", short, accumulator, long, r.bytes(long.Add(nil, longEvents...)))

		rewritten := r.open(strings.NewReplacer(
			`"aggregates"`, `"select"`, `"count"`, `"count(*)"`, "net weight", "`net weight`").Replace(config))
		r.sameResult("after the change to select", rewritten, r.carryOver(config, accumulator, rewritten), short, accumulator)
	})
}
