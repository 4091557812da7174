package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/control/admin"
	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/control/definitions"
	"github.com/wasmark/wasmark/host/internal/control/loader"
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/service"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/ui/server"
	"github.com/wasmark/wasmark/host/internal/ui/telemetry"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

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
	files, systems, err := loader.LoadAll(paths...)
	for _, f := range files {
		err = errors.Join(err, f.CheckServe())
	}
	return definitions.InOrder(files), systems, errors.Join(err, definitions.CheckTogether(files))
}

// runningHost is a host with all that it stands on.
type runningHost struct {
	*cluster.Host
	conn      *natsclient.Conn
	census    *status.Collector
	catalog   *service.Catalog
	telemetry *telemetry.Telemetry
	api       *server.Server // nil with --listen off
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
		if h.api, err = server.Listen(s.Listen, s.API, log); err != nil {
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
	if h.census, err = status.NewCollector(h.Host, h.conn); err != nil {
		return nil, errors.Join(err, h.close())
	}
	h.telemetry.Observe(h.Metrics, h.lastSequence)
	if h.catalog = service.New(h.Host, h.census, h.conn, s.OpenLineage.Namespace); s.OpenLineage.URL != "" {
		h.catalog.Announce(string(s.OpenLineage.URL), string(s.OpenLineage.APIKey), version())
	}
	if err := h.catalog.Declare(ctx, systems); err != nil {
		return nil, errors.Join(err, h.close())
	}
	for _, f := range files {
		if err := h.apply(ctx, f, reset); err != nil {
			return nil, errors.Join(err, h.close())
		}
	}
	if h.api != nil {
		h.api.Attach(server.Backend{Host: h.Host, Admin: admin.New(h.Host), Census: h.census, Catalog: h.catalog, Conn: h.conn, Metrics: h.telemetry.Handler, Version: version()})
	}
	log.Info("host ready", "host", h.ID, "nats", h.conn.URL(), "listen", listen)
	return h, nil
}

func (h *runningHost) join(ctx context.Context, s settings.Settings, log *slog.Logger) error {
	runtime, err := sandbox.NewRuntime(sandbox.Options{CacheDir: cacheDir()})
	if err != nil {
		return err
	}
	if h.conn, err = natsclient.Open(ctx, s, log); err != nil {
		return errors.Join(err, runtime.Close())
	}
	h.conn.FollowMajority(cluster.OwnStreams(s.Prefix, s.Replicas)[0].Name)
	h.Host, err = cluster.Start(ctx, cluster.Options{
		Broker: h.conn, Runtime: runtime, Log: log, Instruments: h.telemetry.Instruments,
		Name: s.Name, Labels: s.Labels, Embedded: s.Embedded(), Prefix: s.Prefix, Replicas: s.Replicas,
		Capacity: cluster.Capacity{MaxPipelines: s.MaxPipelines, MaxMemory: s.MaxMemory},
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

func (h *runningHost) apply(ctx context.Context, f *spec.File, reset bool) error {
	wasm, err := localModule(f)
	if err != nil {
		return err
	}
	applied, err := admin.New(h.Host).Apply(ctx, f, wasm, admin.ApplyOptions{Vet: h.catalog.Vet})
	if reset && errors.Is(err, definitions.ErrNeedsReset) {
		applied, err = admin.New(h.Host).Apply(ctx, f, wasm, admin.ApplyOptions{Reset: true, Cascade: true, Vet: h.catalog.Vet})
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
