package runner

import (
	"slices"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/run/output"
)

func packsOf(sim *simCluster, name string) (packs []string) {
	for _, m := range sinkMessages(sim, name) {
		if output.IsPacked(&m) {
			packs = append(packs, describe(m))
		}
	}
	return packs
}

func TestFaultsChangeNeitherPackedResultsNorWhereTheirMessagesEnd(t *testing.T) {
	t.Parallel()
	compared := 0
	forSeeds(100, func(seed uint64, label string) {
		s := newScenario(seed, spec.ExactlyOnce, false)
		for i, text := range s.specs {
			s.specs[i] = strings.Replace(text, `.{key}"`, `.all", pack: 3`, 1)
		}
		undisturbed, faulty := s.run(t, noFaults, nil), s.run(t, randomFaults(seed, faultKinds), nil)
		if !s.check(t, faulty, label) {
			return
		}
		for _, name := range []string{"p", "q"} {
			got, want := packsOf(faulty, name), packsOf(undisturbed, name)
			if !slices.Equal(got, want) {
				t.Fatalf("%s: the packs of %s are\n%s\nand without faults\n%s", label, name, strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
			compared += len(got)
		}
	})
	if compared == 0 {
		t.Error("no message was packed")
	}
}
