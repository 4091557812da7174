package main

import (
	"strings"

	"github.com/wasmark/wasmark/plugins/stats/internal/suggest"
)

// summary is one sentence on what the plan computes.
func (p *planner) summary() string {
	var computed, keys []string
	for _, s := range p.selected {
		if p.given["select"] != nil {
			computed = append(computed, s.text+" as "+s.name)
		} else {
			computed = append(computed, s.text)
		}
	}
	for _, o := range p.key {
		keys = append(keys, o.name)
	}
	text := "Computes " + suggest.List(computed, "and")
	if p.each != nil && p.each.array != nil {
		text += " over the elements of " + p.each.path
	}
	if len(keys) > 0 {
		text += " for each " + suggest.List(keys, "and")
	}
	if p.condition != "" {
		text += " where " + p.condition
	}
	if e := p.given["having"]; e != nil {
		condition, _ := e.Text()
		text += ", and gives a result only if " + string(condition)
	}
	return strings.Join(strings.Fields(text), " ") + "."
}
