package spec

import (
	"fmt"
	"slices"
	"strings"
)

// CheckPublish says why a user may not publish to a subject.
func CheckPublish(subject string) error {
	fault := subjectFault(subject)
	switch first, _, _ := strings.Cut(subject, "."); {
	case fault != "":
	case strings.HasPrefix(first, "$") || slices.Contains(reservedTokens, first):
		fault = fmt.Sprintf("lies under %s, which is reserved for Wasmark or NATS", quote(first))
	case strings.ContainsAny(subject, "*>"):
		fault = "holds a wildcard, but a message goes to one subject; name it in full"
	default:
		return nil
	}
	return fmt.Errorf("the subject %s %s", quote(subject), fault)
}

// CheckFilter says why text is not a subject, with or without wildcards.
func CheckFilter(text string) error {
	// A person may read the watermark messages, although a pipeline may not.
	if fault := filterFault(strings.TrimPrefix(text, hostToken+".")); fault != "" {
		return fmt.Errorf("the subject %s %s", quote(text), fault)
	}
	return nil
}

// CheckStream says why text cannot name a stream.
func CheckStream(text string) error {
	c := &subjectChecker{file: &File{}}
	c.stream("/stream", text)
	if len(c.faults) > 0 {
		return c.faults[0].(*Error).Err //nolint:errorlint // Errorf made it
	}
	return nil
}
