// Package daemon assembles a running host from its parts: the NATS connection, the Wasm runtime, membership of the cluster,
// lineage, telemetry and the HTTP API. Both `wasmark serve` and `wasmark demo` start their host with it.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/wasmark/wasmark/host/internal/control/admin"
	"github.com/wasmark/wasmark/host/internal/control/cluster"
	"github.com/wasmark/wasmark/host/internal/control/recompute"
	"github.com/wasmark/wasmark/host/internal/control/status"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/lineage/service"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/run/hostmemory"
	"github.com/wasmark/wasmark/host/internal/run/runner"
	"github.com/wasmark/wasmark/host/internal/run/statedisk"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/ui/server"
	"github.com/wasmark/wasmark/host/internal/ui/telemetry"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

// Config is everything that a host is started with.
type Config struct {
	Settings settings.Settings
	Log      *slog.Logger
	Version  string
	CacheDir string // the folder for compiled plugins and by default for state, or "" for none

	// Systems and Pipelines are applied at the start. Each pipeline must come after those that it reads.
	Systems   []*spec.System
	Pipelines []Pipeline
	// Reset starts a pipeline over if it has changed so much that its state cannot be kept. Without it, Start fails.
	Reset bool
}

// Pipeline is a pipeline to apply.
type Pipeline struct {
	File   *spec.File
	Wasm   []byte            // the plugin's module, if plugin.ref is a file
	Tables map[string][]byte // as for [admin.ApplyOptions]
}

// Daemon is a running host. The caller must end it with [Daemon.Run] or [Daemon.Close].
type Daemon struct {
	Conn    *natsclient.Conn
	Catalog *service.Catalog
	Server  *server.Server // nil with --listen off

	log           *slog.Logger
	telemetry     *telemetry.Telemetry
	runtime       *sandbox.Runtime
	disks         *statedisk.Store
	stopLimiting  context.CancelFunc
	stopRereading func()
	host          *cluster.Host
	statuses      *status.Collector
}

// Start returns once the host has joined the cluster, applied the systems and pipelines, and begun to serve its API.
func Start(ctx context.Context, c Config) (*Daemon, error) {
	d := &Daemon{log: telemetry.WithTraceIDs(c.Log)}
	if err := d.start(ctx, &c); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Daemon) start(ctx context.Context, c *Config) (err error) {
	s := &c.Settings
	d.telemetry, err = telemetry.Start(ctx, telemetry.Options{Version: c.Version, Host: s.Name, Log: d.log})
	if err != nil {
		return err
	}
	// Take the port first, so that a busy port fails before a broker starts or a pipeline moves to this host.
	listen := "off"
	if s.Listen != "" {
		d.Server, err = server.Listen(s.Listen, s.API, d.log)
		if err != nil {
			return err
		}
		listen = d.Server.Address()
	}
	if d.Server != nil && s.API.TokensFile != "" {
		d.stopRereading = d.rereadTokensOnHangup(s.API)
	}
	if err := d.joinCluster(ctx, c); err != nil {
		return err
	}
	d.statuses, err = status.NewCollector(d.host, d.Conn)
	if err != nil {
		return err
	}
	recomputes := recompute.Start(d.host, d.statuses)
	d.telemetry.Observe(d.host.Metrics, d.lastSequence)
	d.Catalog = service.New(d.host, d.statuses, d.Conn, s.OpenLineage.Namespace)
	if s.OpenLineage.URL != "" {
		d.Catalog.Announce(string(s.OpenLineage.URL), string(s.OpenLineage.APIKey), c.Version)
	}
	if err := d.Catalog.Declare(ctx, c.Systems); err != nil {
		return err
	}
	if err := d.applyAll(ctx, c); err != nil {
		return err
	}
	if d.Server != nil {
		d.Server.Attach(server.Backend{
			Host: d.host, Admin: admin.New(d.host), Statuses: d.statuses, Catalog: d.Catalog, Conn: d.Conn,
			Recomputes: recomputes, Metrics: d.telemetry.Handler, Version: c.Version,
		})
	}
	d.log.Info("host ready", "host", d.host.ID, "nats", d.Conn.URL(), "listen", listen)
	return nil
}

func (d *Daemon) joinCluster(ctx context.Context, c *Config) (err error) {
	s := &c.Settings
	d.runtime, err = sandbox.NewRuntime(sandbox.Options{CacheDir: c.CacheDir})
	if err != nil {
		return err
	}
	d.Conn, err = natsclient.Open(ctx, *s, d.log)
	if err != nil {
		return err
	}
	d.Conn.FollowMajority(cluster.OwnStreams(s.Prefix, s.Replicas)[0].Name)
	maxMemory, budget := cmp.Or(s.MaxMemory, hostmemory.DefaultMax()), &hostmemory.Budget{}
	limiting, stop := context.WithCancel(context.WithoutCancel(ctx)) // the runs outlast ctx while they are handed over
	d.stopLimiting = stop
	go hostmemory.Limit(limiting, maxMemory, budget)
	d.disks = statedisk.NewStore(statedisk.Folders(s.StateDir, c.CacheDir), d.log)
	d.host, err = cluster.Start(ctx, cluster.Options{
		Broker: d.Conn, Runtime: d.runtime, Log: d.log, Instruments: d.telemetry.Instruments, NewDisk: d.newDisk, Memory: budget,
		Name: s.Name, Labels: s.Labels, Embedded: s.Embedded(), Prefix: s.Prefix, Replicas: s.Replicas,
		Capacity: cluster.Capacity{MaxPipelines: s.MaxPipelines, MaxMemory: maxMemory},
		Lease:    s.Lease, CheckpointInterval: s.CheckpointInterval,
	})
	return err
}

func (d *Daemon) newDisk(ctx context.Context, waiting func(error) error) runner.Disk {
	return d.disks.NewDisk(ctx, waiting)
}

func (d *Daemon) lastSequence(ctx context.Context, stream string) (uint64, error) {
	info, err := d.Conn.Info(ctx, stream)
	return info.Last, err
}

// Run waits until ctx ends or the host fails, and then closes the host.
func (d *Daemon) Run(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
		d.host.Log.Info("host stopping")
	case <-d.host.Failed():
	case <-d.Conn.Closed():
		err = fmt.Errorf("NATS closed the connection for good: %w", d.Conn.NC.LastError())
	}
	err = errors.Join(err, d.Close())
	if err == nil {
		d.host.Log.Info("host stopped")
	}
	return err
}

// Close hands the pipelines over to other hosts, and stops every part that has been started.
// Telemetry stops after the pipelines, so that it exports their last figures.
func (d *Daemon) Close() (err error) {
	if d.stopRereading != nil {
		defer d.stopRereading()
	}
	if d.Server != nil {
		d.Server.Close()
	}
	if d.host != nil {
		err = d.host.Close()
	}
	if d.disks != nil {
		d.stopLimiting()
		d.disks.Close()
	}
	if d.Catalog != nil {
		d.Catalog.Close()
	}
	if d.statuses != nil {
		d.statuses.Close()
	}
	if d.telemetry != nil {
		d.telemetry.Close()
	}
	if d.Conn != nil {
		d.Conn.Close()
	}
	if d.runtime != nil {
		err = errors.Join(err, d.runtime.Close())
	}
	return err
}
