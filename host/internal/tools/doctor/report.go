package doctor

import "strings"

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

// quoted quotes a stream's name or a list of subjects for a shell, if that is needed.
func quoted(word string) string {
	if !strings.ContainsAny(word, "*>$'\"`\\;&|<()[]{}?!#~") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
