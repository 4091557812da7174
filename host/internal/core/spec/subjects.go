package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/subject"
	"github.com/wasmark/wasmark/host/internal/core/yamlnode"
)

const (
	keyToken  = "{key}"
	hostToken = "_wasmark"
)

// reservedTokens start the subjects of the host and of NATS, where no pipeline may publish.
var reservedTokens = []string{hostToken, "$JS", "$SYS", "$KV", "$O", "$NRG", "$JSC", "_INBOX"}

// CheckServe reports what keeps the pipeline from running on a broker.
func (f *File) CheckServe() error {
	var faults []error
	if len(f.Sources) == 0 {
		faults = append(faults, f.Errorf("/sources", `sources: missing, and serve needs one; add it, as in "sources: [{stream: ORDERS}]"`))
	}
	if f.Sink.Stream == "" && f.Sink.Subject == "" {
		faults = append(faults, f.Errorf("/sink", "sink: missing, and serve needs one; add it, with a stream and a subject"))
	}
	return errors.Join(append(faults, f.CheckSubjects())...)
}

// CheckSubjects is the part of [File.CheckServe] that looks at the streams and
// subjects that the pipeline has, and does not ask for sources or a sink.
func (f *File) CheckSubjects() error {
	c := &subjectChecker{file: f}
	outputs := c.outputs()
	for i, source := range f.Sources {
		if source.Pipeline == "" {
			c.source(i, outputs)
		}
	}
	return errors.Join(c.faults...)
}

type subjectChecker struct {
	file   *File
	faults []error
}

// output is a subject on which the pipeline publishes.
type output struct{ section, subject string }

func (o output) pattern() string { return strings.ReplaceAll(o.subject, keyToken, "*") }

func (c *subjectChecker) fail(pointer, format string, args ...any) {
	steps := slices.DeleteFunc(strings.Split(pointer, "/"), func(step string) bool { return step == "" || unicode.IsDigit(rune(step[0])) })
	if len(c.faults) < yamlnode.ShownErrors {
		c.faults = append(c.faults, c.file.Errorf(pointer, "%s: %s", strings.Join(steps, "."), fmt.Sprintf(format, args...)))
	}
}

func (c *subjectChecker) outputs() (valid []output) {
	sink := c.file.Sink
	switch {
	case sink.Stream != "" && sink.Subject == "":
		c.fail("/sink/subject", `missing; add it, as in "subject: results.%s.{key}"`, c.file.Name)
	case sink.Stream == "" && sink.Subject != "":
		c.fail("/sink/stream", `missing; add it, as in "stream: RESULTS"`)
	}
	c.stream("/sink/stream", sink.Stream)
	for _, o := range []output{{"sink", sink.Subject}, {"late", c.file.Late.Subject}, {"rejected", c.file.Rejected.Subject}} {
		if o.subject == "" {
			continue
		}
		pointer := "/" + o.section + "/subject"
		if fault := o.fault(); fault != "" {
			c.fail(pointer, "%s %s", quote(o.subject), fault)
			continue
		}
		for _, other := range valid {
			if subject.Overlap(o.pattern(), other.pattern()) {
				c.fail(pointer, "%s collides with %s.subject (%s), so readers could not tell them apart; choose another, such as %s.%s",
					quote(o.subject), other.section, other.subject, o.section, c.file.Name)
			}
		}
		valid = append(valid, o)
	}
	return valid
}

func (o output) fault() string {
	if fault := subjectFault(o.subject); fault != "" {
		return fault
	}
	tokens := strings.Split(o.subject, ".")
	if slices.Contains(reservedTokens, tokens[0]) {
		return fmt.Sprintf("lies under %s., which is reserved; start it with another word, such as results", tokens[0])
	}
	for i, token := range tokens {
		switch {
		case strings.ContainsAny(token, "*>"):
			return "holds a wildcard, but a message goes to one subject; name it in full (sink.subject may hold {key})"
		case !strings.ContainsAny(token, "{}"):
		case o.section != "sink":
			return "holds a placeholder, which only sink.subject may; use a fixed subject"
		case token != keyToken || slices.Contains(tokens[:i], keyToken):
			return "may hold only the placeholder {key}, once, as a whole token: results.orders.{key}"
		case i == 0:
			return "starts with {key}, so its stream would take other programs' subjects; put a fixed token first: results.{key}"
		}
	}
	return ""
}

func (c *subjectChecker) source(index int, outputs []output) {
	source := c.file.Sources[index]
	pointer := fmt.Sprintf("/sources/%d", index)
	c.stream(pointer+"/stream", source.Stream)
	sameStream := source.Stream == c.file.Sink.Stream
	if len(source.Subjects) == 0 && sameStream {
		c.fail(pointer+"/stream", "%s is also the sink, so the pipeline would read its own results; "+
			"list the subjects to read, or use another sink stream", source.Stream)
	}
	for i, filter := range source.Subjects {
		at := fmt.Sprintf("%s/subjects/%d", pointer, i)
		if fault := filterFault(filter); fault != "" {
			c.fail(at, "%s %s", quote(filter), fault)
			continue
		}
		if j := slices.IndexFunc(source.Subjects[:i], func(other string) bool { return subject.Overlap(filter, other) }); j >= 0 {
			c.fail(at, "%s overlaps %s, which JetStream refuses; keep the wider one", quote(filter), quote(source.Subjects[j]))
		}
		// On another stream than the sink, a filter that starts with a wildcard need not match the outputs, since it
		// only sees that stream's subjects.
		if !sameStream && (filter[0] == '*' || filter[0] == '>') {
			continue
		}
		for _, o := range outputs {
			if subject.Overlap(filter, o.pattern()) {
				c.fail("/"+o.section+"/subject", "%s falls under the source's %s, so the pipeline would read its own output; "+
					"choose a subject outside it", quote(o.subject), quote(filter))
			}
		}
	}
	if slices.ContainsFunc(c.file.Sources[:index], source.shares) {
		c.fail(pointer+"/stream",
			"an earlier source reads some of the same records of %s, which would count twice; give each its own subjects", source.Stream)
	}
}

func (s *Source) shares(other Source) bool {
	return s.Stream == other.Stream && (len(s.Subjects) == 0 || len(other.Subjects) == 0 ||
		slices.ContainsFunc(s.Subjects, func(a string) bool {
			return slices.ContainsFunc(other.Subjects, func(b string) bool { return subject.Overlap(a, b) })
		}))
}

func (c *subjectChecker) stream(pointer, name string) {
	if len(name) > limit.NameBytes || strings.ContainsAny(name, `.*>/\`) || strings.ContainsFunc(name, isBlank) {
		c.fail(pointer, `%s cannot name a stream; use up to %d bytes with no spaces and none of . * > / \, as in ORDERS`,
			quote(name), limit.NameBytes)
	}
}

func isBlank(c rune) bool { return c == ' ' || !unicode.IsPrint(c) }

func subjectFault(text string) string {
	switch {
	case len(text) > limit.PipelineSubjectBytes:
		return fmt.Sprintf("is longer than %d bytes, the limit; shorten it", limit.PipelineSubjectBytes)
	case strings.ContainsFunc(text, isBlank):
		return "holds a space or a control character, which a subject cannot; separate its tokens with dots"
	case slices.Contains(strings.Split(text, "."), ""):
		return "has an empty token; remove the stray dot"
	}
	return ""
}

func filterFault(filter string) string {
	if fault := subjectFault(filter); fault != "" {
		return fault
	}
	tokens := strings.Split(filter, ".")
	if tokens[0] == hostToken {
		return "lies under " + hostToken + "., which is reserved; to read a pipeline's results, use a pipeline source"
	}
	for i, token := range tokens {
		if len(token) > 1 && strings.ContainsAny(token, "*>") {
			return "has a wildcard inside a token, where it matches only itself; make it a whole token, as in orders.* or orders.>"
		}
		if token == ">" && i < len(tokens)-1 {
			return "has > before its end; use * for one token"
		}
	}
	return ""
}
