package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/wasmark/wasmark/host/internal/control/definitions"
)

// Downstream returns the pipelines that read a pipeline, directly or indirectly. Each comes after those that it reads.
func (s *Service) Downstream(name string) []string {
	order := definitions.PostOrder([]string{name}, s.host.Readers)
	slices.Reverse(order)
	return order[1:]
}

// cascadeWarnings warns of the records that the named pipelines, once they are reset, can no longer read from their source
// streams.
func (s *Service) cascadeWarnings(ctx context.Context, names []string) (warnings []string) {
	for _, name := range names {
		d, err := s.host.Definitions.Get(ctx, name)
		if err != nil {
			continue // resetting it meets the same error
		}
		d.Generation, d.From = d.Generation+1, time.Time{}
		for _, warning := range s.host.Definitions.RereadWarnings(ctx, d) {
			warnings = append(warnings, fmt.Sprintf("for %s, which is downstream, %s", name, warning))
		}
	}
	return warnings
}

// resetStored resets a pipeline without changing its spec or plugin.
func (s *Service) resetStored(ctx context.Context, name string) error {
	d, err := s.host.Definitions.Get(ctx, name)
	if err != nil {
		return err
	}
	f, err := storedFile(d)
	if err != nil {
		return err
	}
	c := &definitions.Candidate{File: f, Digest: d.Plugin, Fingerprint: string(d.Fingerprint), Summary: d.Summary}
	_, err = s.host.Definitions.Apply(ctx, c, definitions.ApplyOptions{Reset: true, Expected: &d.Revision})
	return err
}
