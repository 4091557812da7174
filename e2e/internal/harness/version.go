package harness

import (
	"cmp"
	"os"
	"path"
	"regexp"
	"strings"
)

const defaultGuarantee = "exactly_once"

// Two variables run the same tests on an older NATS server.
var (
	// suiteVersion, such as v2.10.27, replaces the version in go.mod. A host that would have had an embedded broker
	// gets a server of this version too, unless its test needs the EmbeddedBroker.
	suiteVersion = os.Getenv("E2E_NATS_VERSION")
	// suiteGuarantee, such as at_least_once, is given to every pipeline whose sink names no guarantee.
	suiteGuarantee = cmp.Or(os.Getenv("E2E_GUARANTEE"), defaultGuarantee)
)

// A Feature is something that a test needs, and that a run on an older server may lack.
type Feature string

// The features.
const (
	// EmbeddedBroker is never lacking. The test keeps its embedded broker, and its pipelines their guarantee.
	EmbeddedBroker      Feature = "the embedded broker"
	ExactlyOnce         Feature = "exactly_once, and so atomic batches"
	Chains              Feature = "the watermark messages of exactly_once, for one pipeline to read another"
	AcknowledgedResults Feature = "acknowledged results, so that neither a crash nor a sink that refuses them loses any"
	CountedResults      Feature = "a marker that counts every result by the time that the sink has it"
	MessageTTL          Feature = "the per-message TTL of NATS 2.11"
)

// Needs says which tests need a feature, by the name of a test or a subtest. Set it before the tests run.
// A test that applies a pipeline with a `pipeline:` source needs Chains without being listed.
var Needs map[string]Feature

func (f Feature) lacking() bool {
	switch f {
	case ExactlyOnce, Chains:
		return suiteGuarantee != defaultGuarantee
	case AcknowledgedResults:
		return suiteGuarantee == "at_most_once"
	case CountedResults:
		return suiteGuarantee == "at_least_once"
	case MessageTTL:
		return strings.HasPrefix(suiteVersion, "v2.10.")
	}
	return false
}

// test is what a test has beyond T, and a benchmark has not.
type test interface {
	Name() string
	Skipf(format string, args ...any)
}

// need is what Needs has for the test, or for the nearest test that it is a subtest of.
func need(t T) Feature {
	named, ok := t.(test)
	if !ok {
		return ""
	}
	for name := named.Name(); name != "."; name = path.Dir(name) {
		if feature, ok := Needs[name]; ok {
			return feature
		}
	}
	return ""
}

// Require skips the test if this run lacks the feature.
func Require(t T, feature Feature) {
	t.Helper()
	if skippable, ok := t.(test); ok && feature.lacking() {
		skippable.Skipf("this test needs %s", feature)
	}
}

var (
	sinks          = regexp.MustCompile(`(?m)^sink:( \{.*\}$|(\n  .*)+)`)
	pipelineSource = regexp.MustCompile(`(?m)^sources: .*\bpipeline: `)
)

// withSuiteGuarantee adds suiteGuarantee to the sinks of the pipelines in text. It goes at the end of a sink, so
// that the lines and columns in error messages stay the same.
func withSuiteGuarantee(t T, text string) string {
	t.Helper()
	if suiteGuarantee == defaultGuarantee || need(t) == EmbeddedBroker {
		return text
	}
	Require(t, need(t))
	if pipelineSource.MatchString(text) {
		Require(t, Chains)
	}
	// A test may have read a file back and given it a guarantee of its own, so first take out what was added then.
	added := ", guarantee: " + suiteGuarantee + " }"
	return sinks.ReplaceAllStringFunc(strings.ReplaceAll(text, added, "}"), func(sink string) string {
		switch {
		case strings.Contains(sink, "guarantee:"):
			return sink
		case strings.HasPrefix(sink, "sink: {"):
			return strings.TrimSuffix(sink, "}") + added
		}
		return sink + "\n  guarantee: " + suiteGuarantee
	})
}
