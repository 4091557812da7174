package main

import (
	"slices"
	"testing"
)

func TestExpectedWindows(t *testing.T) {
	events := []event{{ts: 100, value: 1}, {ts: 110, value: 2}, {ts: 145, value: 4}}
	for name, c := range map[string]struct{ got, want []result }{
		"tumbling": {workload{size: 20}.gridWindows(events), []result{{100, 120, 2, 3}, {140, 160, 1, 4}}},
		"sliding": {workload{size: 20, slide: 10}.gridWindows(events),
			[]result{{90, 110, 1, 1}, {100, 120, 2, 3}, {110, 130, 1, 2}, {130, 150, 1, 4}, {140, 160, 1, 4}}},
		"sessions": {workload{gap: 10}.sessions(events), []result{{100, 120, 2, 3}, {145, 155, 1, 4}}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}

func TestCheckRefusesAWrongSum(t *testing.T) {
	in := &input{}
	in.want.addRow("a\t0\t1000\t2\t7")
	for total, right := range map[string]bool{"7": true, "8": false} {
		var got digest
		got.addJSON(t, `{"key":"a","start":"1970-01-01T00:00:00Z","end":"1970-01-01T00:00:01Z","value":{"n":2,"total":`+total+`}}`)
		var s testEnv
		if s.run(t.Context(), func() { in.check(&s, "the test", got) }) != right {
			t.Errorf("a total of %s was judged wrongly", total)
		}
	}
}
