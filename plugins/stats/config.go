package main

import (
	"slices"
	"strconv"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/plugins/stats/internal/expr"
	"github.com/wasmark/wasmark/sdk/eventtime"
)

// stats is a checked config: its plan, and the settings that depend on the pipeline. An operand that the config lacks is nil.
type stats struct {
	plan
	time, watermark *timeOperand
	partition       *operand
	id              []*operand
	byArrival       bool
	short           *shortExtract // nil unless the config has the shape for it
	readsRecord     bool          // the payload has to be a JSON object

	// These are set if the time and the key are each one column that can be taken as it is.
	timeColumn, keyColumn *column

	joinedKey  []byte
	watermarks []abi.Output  // of the current record
	previous   *previousPlan // the config that the last migration came from
}

func configure(config *abi.Config) (*stats, abi.Configured, error) {
	s := &stats{}
	p, err := newPlanner(&s.plan, config.JSON, config.Settings)
	if err != nil {
		return nil, abi.Configured{}, err
	}
	for _, step := range []func(*planner) error{
		(*planner).setNames, s.setTime, s.setID, s.setPartition, s.setWatermark, s.setTimeFormat, (*planner).setComputation,
	} {
		if err := step(p); err != nil {
			return nil, abi.Configured{}, err
		}
	}
	if s.each != nil {
		s.readsRecord = s.each.array != nil
	} else {
		s.readsRecord = slices.ContainsFunc(s.inPayload, func(c *column) bool { return c.read })
	}
	if s.time != nil && !s.nullsAreGiven {
		s.timeColumn = s.time.column
	}
	if len(s.key) == 1 && !s.nullsAreGiven {
		s.keyColumn = s.key[0].column
	}
	s.short = shortExtractFor(s)
	return s, abi.Configured{
		Fingerprint: s.fingerprint(), Summary: []byte(p.summary()), ListsFields: true, Fields: s.listFields(), Warnings: p.warnings,
		GivesIDs: s.id != nil, Tables: s.tables.listTables(),
	}, nil
}

func (s *stats) setTime(p *planner) error {
	e, needed := p.given["time"], p.settings&abi.SettingUntimed != 0
	switch {
	case e == nil && needed:
		return missingKey("time", "name the field that holds the event time (time: created_at), or write time: $arrival")
	case e == nil:
		return nil
	case !needed:
		return e.fail("is not used, since the upstream pipeline gives each record its time: remove it")
	}
	name, _ := e.Text()
	if path, _, _ := p.lookUp(string(name)); path == arrivalField {
		s.byArrival = true
		if p.settings&abi.SettingArrival == 0 {
			return e.fail("is $arrival, but these records have no arrival time: give replay --arrival FIELD, or name a field here")
		}
		return nil
	}
	o, err := p.operand(e, expr.Need{Ordered: true}, 0)
	s.time = &timeOperand{operand: o}
	return err
}

func (s *stats) setWatermark(p *planner) error {
	e := p.given["watermark"]
	if e == nil && p.settings&abi.SettingPunctuated != 0 {
		return missingKey("watermark", "watermark.strategy is punctuated, so name the field that carries one (watermark: complete_until)")
	} else if e == nil {
		return nil
	}
	o, err := p.punctuationOperand(e, expr.Need{Ordered: true, Optional: true}, 0)
	s.watermark = &timeOperand{operand: o}
	return err
}

func (s *stats) setTimeFormat(p *planner) (err error) {
	var zone *time.Location
	if e := p.given["time_zone"]; e != nil {
		const wanted = "an IANA name such as Europe/Berlin, or UTC"
		name, err := e.text(wanted)
		if err != nil {
			return err
		}
		zone, err = time.LoadLocation(name)
		if err != nil || name == "Local" {
			return e.fail(strconv.Quote(name) + " is not a known zone: write " + wanted)
		}
	}
	var format string
	e := p.given["time_format"]
	if e != nil {
		format, err = e.text("a named format such as unix_ms, or a strftime layout")
		if err != nil {
			return err
		}
	}
	parser, err := eventtime.New(format, zone)
	switch {
	case err != nil:
		return e.fail("is wrong: " + err.Error())
	case parser.NeedsYear() && p.settings&abi.SettingArrival == 0:
		return e.fail("has no year, and these records have no arrival time to take it from: give replay --arrival FIELD, " +
			"or put a year before the time in let, as in '2026 ' || ts, and %Y before the layout")
	}
	for _, t := range []*timeOperand{s.time, s.watermark} {
		if t != nil {
			t.parser, t.needsYear, t.checker.Field, t.checker.Format = parser, parser.NeedsYear(), t.name, format
		}
	}
	return nil
}

func (s *stats) setPartition(p *planner) (err error) {
	e, needed := p.given["partition"], p.settings&abi.SettingPartition != 0
	if e == nil && needed {
		return missingKey("partition", "watermark.partition_by is plugin, so name the field that holds the partition (partition: region)")
	} else if e == nil {
		return nil
	}
	// Without partition_by: plugin it is checked all the same, but not required of records.
	partition, err := p.punctuationOperand(e, expr.Need{Type: expr.TextType, Optional: !needed}, abi.UsePartition)
	if needed {
		s.partition = partition
	}
	return err
}

// punctuationOperand is operand for the partition and the watermark, whose fields a record can have without being an event.
func (p *planner) punctuationOperand(e *entry, need expr.Need, uses abi.Use) (*operand, error) {
	p.readingPunctuation = true
	defer func() { p.readingPunctuation = false }()
	return p.operand(e, need, uses)
}
