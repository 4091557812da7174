package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/api"
	"github.com/wasmark/wasmark/host/internal/broker"
	"github.com/wasmark/wasmark/host/internal/catalog"
	"github.com/wasmark/wasmark/host/internal/fleet"
	"github.com/wasmark/wasmark/host/internal/registry"
	"github.com/wasmark/wasmark/host/internal/sandbox"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/spec"
	"github.com/wasmark/wasmark/host/internal/stream"
	"github.com/wasmark/wasmark/host/internal/telemetry"
)

func init() { commands = append(commands, newServeCommand) }

func newServeCommand() *cobra.Command {
	var reset bool
	cmd := &cobra.Command{
		Use:   "serve [FILE_OR_DIR...]",
		Short: "Run a host, applying the given pipelines first",
		Long: `Runs a host. It applies the given pipelines, and runs its share of all that
are stored in JetStream. Without --nats it starts a broker of its own, with its
files in --data-dir. The other commands talk to it at --listen.

SIGINT or SIGTERM hands the pipelines over and stops the host.`,
		Example: "  wasmark serve pipelines/\n  wasmark serve --nats nats://localhost:4222 --creds wasmark.creds orders.yaml",
		RunE: func(cmd *cobra.Command, paths []string) error {
			s, err := settings.Load(cmd.Flags())
			if err != nil {
				return err
			}
			files, systems, err := loadForServe(paths)
			if err != nil {
				return err
			}
			spaceOutCollections()
			ctx := cmd.Context()
			h, err := startHost(ctx, s, s.Logger(cmd.ErrOrStderr()), files, systems, reset)
			if err != nil {
				if ctx.Err() != nil {
					return nil //nolint:nilerr // a signal during the start is a clean stop too
				}
				return err
			}
			return h.serve(ctx)
		},
	}
	settings.AddFlags(cmd.Flags())
	cmd.Flags().BoolVar(&reset, "reset", false, "start a given pipeline over if it has changed so that its state cannot be kept")
	return cmd
}

func loadForServe(paths []string) ([]*spec.File, []*spec.System, error) {
	files, systems, err := registry.LoadAll(paths...)
	for _, f := range files {
		err = errors.Join(err, f.CheckServe())
	}
	return registry.InOrder(files), systems, errors.Join(err, registry.CheckTogether(files))
}

// runningHost is a host with all that it stands on.
type runningHost struct {
	*fleet.Host
	conn      *broker.Conn
	census    *fleet.Census
	catalog   *catalog.Catalog
	telemetry *telemetry.Telemetry
	api       *api.Server // nil with --listen off
}

// startHost returns once the files and the systems are applied.
func startHost(ctx context.Context, s settings.Settings, log *slog.Logger, files []*spec.File, systems []*spec.System, reset bool) (_ *runningHost, err error) {
	h, listen := &runningHost{}, "off"
	log = telemetry.WithTraceIDs(log)
	if h.telemetry, err = telemetry.Start(ctx, telemetry.Options{Version: version(), Host: s.Name, Log: log}); err != nil {
		return nil, err
	}
	// The port comes first, so that a busy one fails before a broker starts or a pipeline moves.
	if s.Listen != "" {
		if h.api, err = api.Listen(s.Listen, s.API, log); err != nil {
			h.telemetry.Close()
			return nil, err
		}
		listen = h.api.Address()
	}
	if err := h.join(ctx, s, log); err != nil {
		h.closeAPI()
		h.telemetry.Close()
		return nil, err
	}
	if h.census, err = fleet.NewCensus(h.Host, h.conn); err != nil {
		return nil, errors.Join(err, h.close())
	}
	h.telemetry.Observe(h.Metrics, h.lastSequence)
	if h.catalog = catalog.New(h.Host, h.census, h.conn, s.OpenLineage.Namespace); s.OpenLineage.URL != "" {
		h.catalog.Announce(string(s.OpenLineage.URL), string(s.OpenLineage.APIKey), version())
	}
	if err := h.catalog.Declare(ctx, systems); err != nil {
		return nil, errors.Join(err, h.close())
	}
	for _, f := range files {
		if err := untilElected(ctx, func() error { return h.apply(ctx, f, reset) }); err != nil {
			return nil, errors.Join(err, h.close())
		}
	}
	if h.api != nil {
		h.api.Attach(api.Backend{Host: h.Host, Census: h.census, Catalog: h.catalog, Conn: h.conn, Version: version()})
		h.api.ServeMetrics(h.telemetry.Handler)
	}
	log.Info("host ready", "host", h.ID, "nats", h.conn.URL(), "listen", listen)
	return h, nil
}

func (h *runningHost) join(ctx context.Context, s settings.Settings, log *slog.Logger) error {
	runtime, err := sandbox.NewRuntime(sandbox.Options{CacheDir: cacheDir(), Crowded: lendThreads, OwnBroker: s.Embedded()})
	if err != nil {
		return err
	}
	if h.conn, err = broker.Open(ctx, s, log); err != nil {
		return errors.Join(err, runtime.Close())
	}
	h.conn.FollowMajority(fleet.OwnStreams(s.Prefix, s.Replicas)[0].Name)
	h.Host, err = fleet.Start(ctx, fleet.Options{
		Broker: h.conn, Runtime: runtime, Log: log, Instruments: h.telemetry.Instruments,
		Name: s.Name, Labels: s.Labels, Embedded: s.Embedded(), Prefix: s.Prefix, Replicas: s.Replicas,
		Capacity: fleet.Capacity{MaxPipelines: s.MaxPipelines, MaxMemory: s.MaxMemory},
		Lease:    s.Lease, CheckpointInterval: s.CheckpointInterval,
	})
	if err != nil {
		h.conn.Close()
		return errors.Join(err, runtime.Close())
	}
	return nil
}

func (h *runningHost) lastSequence(ctx context.Context, stream string) (uint64, error) {
	info, err := h.conn.Info(ctx, stream)
	return info.Last, err
}

// electionTimeout is how long a host that is starting waits for its streams to get a leader.
const electionTimeout = time.Minute

// untilElected repeats a step for as long as it fails for want of a leader.
func untilElected(ctx context.Context, step func() error) error {
	giveUp, pauses := time.Now().Add(electionTimeout), stream.NewBackoff(100*time.Millisecond, time.Second)
	for {
		err := step()
		if !errors.Is(err, stream.ErrNoLeader) || time.Now().After(giveUp) || pauses.Wait(ctx) != nil {
			return err
		}
	}
}

func (h *runningHost) apply(ctx context.Context, f *spec.File, reset bool) error {
	wasm, err := localModule(f)
	if err != nil {
		return err
	}
	applied, err := h.Apply(ctx, f, wasm, fleet.ApplyOptions{Vet: h.catalog.Vet})
	if reset && errors.Is(err, registry.ErrNeedsReset) {
		applied, err = h.Apply(ctx, f, wasm, fleet.ApplyOptions{Reset: true, Cascade: true, Vet: h.catalog.Vet})
	}
	if err == nil {
		h.Log.Info("pipeline applied", "pipeline", f.Name, "outcome", applied.Outcome, "revision", applied.After.Revision)
	}
	return err
}

// serve runs until ctx ends or the host fails.
func (h *runningHost) serve(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
		h.Log.Info("host stopping")
	case <-h.Failed():
	case <-h.conn.Closed():
		err = fmt.Errorf("NATS closed the connection for good: %w", h.conn.NC.LastError())
	}
	if err = errors.Join(err, h.close()); err == nil {
		h.Log.Info("host stopped")
	}
	return err
}

func (h *runningHost) close() error {
	h.closeAPI()
	err := h.Close()
	if h.catalog != nil {
		h.catalog.Close()
	}
	if h.census != nil {
		h.census.Close()
	}
	h.telemetry.Close()
	h.conn.Close()
	return errors.Join(err, h.Runtime.Close())
}

func (h *runningHost) closeAPI() {
	if h.api != nil {
		h.api.Close()
	}
}
