package subject

import (
	"maps"
	"math/rand/v2"
	"slices"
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
		if got, want := Overlap(a, b), server.SubjectsCollide(a, b); got != want {
			t.Fatalf("Overlap(%s, %s) = %v", a, b, got)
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

// everySubject lists the subjects of up to four tokens over a, b and c.
func everySubject() []string {
	all := []string{"a", "b", "c"}
	for i := 0; strings.Count(all[i], ".") < 3; i++ {
		all = append(all, all[i]+".a", all[i]+".b", all[i]+".c")
	}
	return all
}

func TestIntersectMatchesWhatBothMatch(t *testing.T) {
	random, subjects := rand.New(rand.NewPCG(2, 2)), everySubject()
	for range 500 {
		a, b := randomFilter(random), randomFilter(random)
		both, ok := Intersect(a, b)
		for _, s := range subjects {
			if got, want := ok && Covers(both, s), Covers(a, s) && Covers(b, s); got != want {
				t.Fatalf("Intersect(%s, %s) = %q, which is wrong about %s", a, b, both, s)
			}
		}
	}
}

func TestTrieFindsWhatAScanFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	var trie Trie[int]
	filters := map[int]string{}
	for i := range 60 {
		filters[i] = randomFilter(random)
		trie.Add(filters[i], i)
	}
	check := func(asked string, got []int, matches func(filter, asked string) bool) {
		t.Helper()
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(filters)), func(i int) bool { return !matches(filters[i], asked) })
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Fatalf("%s finds %v, want %v of %v", asked, got, want, filters)
		}
	}
	for i := range 60 {
		for _, s := range everySubject() {
			check(s, trie.Match(nil, s), Covers)
		}
		for range 20 {
			asked := randomFilter(random)
			check(asked, trie.Overlapping(nil, asked), Overlap)
		}
		trie.Remove(filters[i], i)
		delete(filters, i)
	}
	if len(trie.children) > 0 {
		t.Errorf("an emptied trie keeps the branches %v", trie.children)
	}
}

func TestWidenOnlyAmongManyAlike(t *testing.T) {
	have := []string{"out.a.*", "out.b.*", "late.a", "a.x", "b.x", "deep.a", "deep.b"}
	for filter, want := range map[string]string{"out.c.*": "out.*.*", "out.c": "out.c", "late.b": "late.b", "c.x": "c.x",
		"deep.>": "deep.>"} {
		if got := Widen(filter, have, 2); got != want {
			t.Errorf("Widen(%s) = %s, want %s", filter, got, want)
		}
	}
}
