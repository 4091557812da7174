package doctor

import "strings"

// Report is all that an examination found.
type Report struct {
	NATS     string // the servers that were examined
	Findings []Finding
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
	Severity  Severity
	Publish   string // a subject that the user may not publish to
	Subscribe string // a subject that the user may not subscribe to
	DeniedBy  string // the entry of the user's deny list that is in the way
	Stream    string
	Cause     string
	Fix       string
}

// quoted quotes a stream's name or a list of subjects for a shell, if that is needed.
func quoted(word string) string {
	if !strings.ContainsAny(word, "*>$'\"`\\;&|<()[]{}?!#~") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
