package cli

import (
	"fmt"
	"slices"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// countFindings returns how many findings have a severity.
func countFindings(r *api.DoctorReport, severity string) (n int) {
	for i := range r.Findings {
		if r.Findings[i].Severity == severity {
			n++
		}
	}
	return n
}

// doctorLines formats a report as text. Missing permissions come last, as lines to paste into the user's allow lists.
func doctorLines(r *api.DoctorReport) (lines []string) {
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
	problems, warnings := countFindings(r, api.SeverityProblem), countFindings(r, api.SeverityWarning)
	return append(lines, fmt.Sprintf("%s and %s at %s.", humanize.Count(problems, "problem"), humanize.Count(warnings, "warning"), r.NATS))
}

func allowList(verb string, entries []string) []string {
	if len(entries) == 0 {
		return nil
	}
	return slices.Concat([]string{"  " + verb + ": {allow: ["}, entries, []string{"  ]}"})
}
