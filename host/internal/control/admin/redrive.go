package admin

import (
	"context"
	"errors"

	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/stored"
)

// Redrive asks a pipeline to process again the records that it has rejected so far. The redrive is complete when the
// pipeline's status has reached the returned time.
func (s *Service) Redrive(ctx context.Context, name string) (through int64, err error) {
	err = s.host.Definitions.Edit(ctx, name, func(d *stored.Definition) error {
		p, err := d.Pipeline()
		switch {
		case err != nil:
			return err
		case p.Rejected.Subject == "":
			return refusal.Errorf("%s has no `rejected.subject`, so its rejected records were not kept; "+
				"`wasmark apply --reset` reads its source again", name)
		case d.Paused:
			return refusal.Errorf("%s is paused: run `wasmark resume %[1]s` first", name)
		}
		if err := s.host.Definitions.CheckNotResharding(ctx, d, "redrive"); err != nil {
			return err
		}
		sink, err := s.host.Broker.Info(ctx, p.Sink.Stream)
		if errors.Is(err, jetstream.ErrNoStream) {
			return refusal.Errorf("%s has rejected nothing: its sink stream %s does not exist yet", name, p.Sink.Stream)
		}
		d.Redrive = max(d.Redrive, sink.Now)
		through = d.Redrive
		return err
	})
	return through, err
}
