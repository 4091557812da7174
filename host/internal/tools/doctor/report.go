package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
)

// Report is all that an examination found.
type Report struct {
	NATS     string    `json:"nats" doc:"The servers that were examined"`
	Findings []Finding `json:"findings"`
}

// Severity says whether a [Finding] must be fixed.
type Severity string

// The severities.
const (
	Problem Severity = "problem" // a host or a pipeline would not run, or not keep its promises
	Warning Severity = "warning"
)

// Finding is one thing to change. It concerns a permission, a stream or, with neither, the server.
type Finding struct {
	Severity  Severity `json:"severity" enum:"problem,warning"`
	Publish   string   `json:"publish,omitempty" doc:"A subject that the user may not publish to"`
	Subscribe string   `json:"subscribe,omitempty" doc:"A subject that the user may not subscribe to"`
	DeniedBy  string   `json:"denied_by,omitempty" doc:"The entry of the user's deny list that is in the way"`
	Stream    string   `json:"stream,omitempty"`
	Cause     string   `json:"cause"`
	Fix       string   `json:"fix"`
}

// Count returns how many findings have a severity.
func (r *Report) Count(s Severity) (n int) {
	for i := range r.Findings {
		if r.Findings[i].Severity == s {
			n++
		}
	}
	return n
}

// Lines formats the report as text. Missing permissions come last, as lines to paste into the user's allow lists.
func (r *Report) Lines() (lines []string) {
	var publish, subscribe []string
	for _, f := range r.Findings {
		entry := fmt.Sprintf("    %-52q # %s: %s", f.Publish+f.Subscribe, f.Severity, f.Cause)
		switch {
		case f.Publish != "" && f.DeniedBy == "":
			publish = append(publish, entry)
		case f.Subscribe != "" && f.DeniedBy == "":
			subscribe = append(subscribe, entry)
		default:
			lines = append(lines, fmt.Sprintf("%s: %s", f.Severity, f.Cause), "  fix: "+f.Fix, "")
		}
	}
	if len(publish)+len(subscribe) > 0 {
		lines = slices.Concat(lines, []string{
			"The NATS user lacks these permissions. Add them to its allow lists, and see that no deny list takes them away:",
		},
			allowList("publish", publish), allowList("subscribe", subscribe), []string{""})
	}
	return append(lines, fmt.Sprintf("%s and %s at %s.",
		humanize.Count(r.Count(Problem), string(Problem)), humanize.Count(r.Count(Warning), string(Warning)), r.NATS))
}

func allowList(verb string, entries []string) []string {
	if len(entries) == 0 {
		return nil
	}
	return slices.Concat([]string{"  " + verb + ": {allow: ["}, entries, []string{"  ]}"})
}

// quoted quotes a stream's name or a list of subjects for a shell, if that is needed.
func quoted(word string) string {
	if !strings.ContainsAny(word, "*>$'\"`\\;&|<()[]{}?!#~") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
