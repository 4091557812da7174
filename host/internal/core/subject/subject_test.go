package subject

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func randomFilter(random *rand.Rand) string {
	tokens := make([]string, 1+random.IntN(3))
	for i := range tokens {
		tokens[i] = []string{"a", "b", "*"}[random.IntN(3)]
	}
	if random.IntN(4) == 0 {
		tokens[len(tokens)-1] = ">"
	}
	return strings.Join(tokens, ".")
}

func TestFiltersAgreeWithTheServer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		a, b := randomFilter(random), randomFilter(random)
		if got, want := Covers(a, b), server.SubjectMatchesFilter(b, a); got != want {
			t.Fatalf("Covers(%s, %s) = %v", a, b, got)
		}
		filters := []string{a, b, randomFilter(random), randomFilter(random)}
		disjoint := Disjoint(filters)
		if missing := Uncovered(disjoint, filters); len(missing) > 0 {
			t.Fatalf("%v leaves out %v of %v", disjoint, missing, filters)
		}
		for i, f := range disjoint {
			for _, g := range disjoint[:i] {
				if server.SubjectsCollide(f, g) {
					t.Fatalf("%s and %s overlap, from %v", f, g, filters)
				}
			}
		}
		if !server.SubjectsCollide(a, b) && len(Disjoint([]string{a, b})) != 2 {
			t.Fatalf("%s and %s were joined for nothing", a, b)
		}
	}
}

func TestFoldWidensOnlyAmongManyAlike(t *testing.T) {
	have := []string{"out.a.*", "out.b.*", "late.a", "a.x", "b.x", "deep.a", "deep.b"}
	for filter, want := range map[string]string{"out.c.*": "out.*.*", "out.c": "out.c", "late.b": "late.b", "c.x": "c.x", "deep.>": "deep.>"} {
		if got := Fold(filter, have, 2); got != want {
			t.Errorf("Fold(%s) = %s, want %s", filter, got, want)
		}
	}
}
