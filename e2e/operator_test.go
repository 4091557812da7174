package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// An operator uses the command line against a host, and no other tool. Tests share
// hosts, so in what an operator types and expects, ¤ stands for a name of its own.
type operator struct {
	t     *testing.T
	name  string
	env   []string
	dir   string
	input string
}

func newOperator(t *testing.T, host *harness.Host, name string) operator {
	return operator{t: t, name: name, env: []string{"WASMARK_HOST=" + host.Listen}}
}

// eachOperator runs the tests side by side on one host.
func eachOperator(t *testing.T, host *harness.Host, tests map[string]func(operator)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newOperator(t, host, name))
		})
	}
}

func (o operator) own(text string) string { return strings.ReplaceAll(text, "¤", o.name) }

func (o operator) with(env ...string) operator {
	o.env = slices.Concat(o.env, env)
	return o
}

func (o operator) piping(input string) operator {
	o.input = o.own(input)
	return o
}

// run splits line at spaces, and adds args as they are.
func (o operator) run(line string, args ...string) harness.Output {
	o.t.Helper()
	cmd := harness.Command(o.t, harness.Binary(o.t), append(strings.Fields(o.own(line)), args...)...)
	cmd.Env, cmd.Dir, cmd.Stdin = append(cmd.Env, o.env...), o.dir, strings.NewReader(o.input)
	return harness.Finish(o.t, cmd)
}

// said is what a command printed, to either output.
type said struct {
	operator
	text string
}

func (o operator) exits(code int, line string, args ...string) said {
	o.t.Helper()
	out := o.run(line, args...)
	if out.Code != code {
		o.t.Fatalf("wasmark %s %q: exit status %d, want %d\n%s%s", o.own(line), args, out.Code, code, out.Stdout, out.Stderr)
	}
	return said{o, out.Stdout + out.Stderr}
}

func (o operator) does(line string, args ...string) said {
	o.t.Helper()
	return o.exits(0, line, args...)
}

// lacks returns an error for the first part that is missing or, if it starts with !, is there.
func (s said) lacks(parts ...string) error {
	for _, part := range parts {
		if text, absent := strings.CutPrefix(s.own(part), "!"); strings.Contains(s.text, text) == absent {
			return fmt.Errorf("want %q in:\n%s", s.own(part), s.text)
		}
	}
	return nil
}

func (s said) has(parts ...string) {
	s.t.Helper()
	if err := s.lacks(parts...); err != nil {
		s.t.Error(err)
	}
}

func (s said) is(lines ...string) {
	s.t.Helper()
	if diff := cmp.Diff(s.own(strings.Join(lines, "\n")), strings.TrimSuffix(s.text, "\n")); diff != "" {
		s.t.Errorf("output (-want +got):\n%s", diff)
	}
}

func (s said) decode(into any) {
	s.t.Helper()
	harness.Must(s.t, "read "+s.text, json.Unmarshal([]byte(s.text), into))
}

// sees repeats a command until it prints all the parts.
func (o operator) sees(line string, parts ...string) (s said) {
	o.t.Helper()
	harness.Eventually(o.t, func() error {
		s = o.does(line)
		return s.lacks(parts...)
	})
	return s
}

// counting is a pipeline that counts stream ¤ in windows of 10 s. Each pair replaces a part of it, or with "" adds a line.
func counting(pairs ...string) string {
	text := `name: ¤
sources: [{stream: ¤}]
plugin:
  ref: builtin:stats
  config: {time: t, aggregates: {n: count}}
window: {type: tumbling, size: 10s}
sink: {stream: ¤-out, subject: out.¤}
`
	for pair := range slices.Chunk(pairs, 2) {
		if pair[0] == "" {
			text += pair[1] + "\n"
		} else {
			text = strings.Replace(text, pair[0], pair[1], 1)
		}
	}
	return text
}

// summing is a pipeline ¤-sum that adds up the results of counting.
const summing = `name: ¤-sum
sources: [{pipeline: ¤}]
plugin: {ref: "builtin:stats", config: {aggregates: {n: sum(value.n)}}}
window: {type: tumbling, size: 20s}
sink: {stream: ¤-out, subject: sum.¤}
`

// start creates stream ¤ with records, and runs a pipeline.
func (o operator) start(pipeline string, records ...string) {
	o.t.Helper()
	o.does("publish ¤.a --create-stream ¤", records...)
	o.piping(pipeline).does("apply -f - --wait")
}

// wantResults waits for the first results of a pipeline, each as "[start,end)=n", and checks that there are no more.
func (o operator) wantResults(pipeline string, want ...string) {
	o.t.Helper()
	o.does(fmt.Sprintf("tail %s -n %d", pipeline, len(want)))
	var got []string
	for line := range strings.Lines(o.does("tail --no-follow " + pipeline).text) {
		r := resultOf(o.t, line)
		got = append(got, fmt.Sprintf("[%d,%d)=%d", r.Start.Unix(), r.End.Unix(), r.Value.N))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		o.t.Errorf("results (-want +got):\n%s", diff)
	}
}
