package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/tools/doctor"
	"github.com/wasmark/wasmark/host/internal/ui/api"
	"github.com/wasmark/wasmark/host/internal/ui/server"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [-f FILE_OR_DIR...]",
		Short: "List the NATS permissions and stream changes that pipelines need",
		Long: `List every NATS permission and stream change that a host and the given pipelines
need, each with its fix. It changes nothing. The exit status is 1 if there is a
problem, and 0 if there are only warnings.

It asks a host, which judges its own credentials. Given --nats, --context or
--config, it connects as a host with those settings would, and needs none.`,
		Example: "  wasmark doctor -f pipelines/\n  wasmark doctor -f orders.yaml --nats nats://localhost:4222 --creds wasmark.creds",
	}
	paths := cmd.Flags().StringArrayP("file", "f", nil, "a pipeline `FILE`, a folder of them, or - for standard input")
	connection := pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.AddConnectionFlags(connection)
	cmd.Flags().AddFlagSet(connection)
	return remoteCommand(cmd, func(r *remote, more []string) error {
		direct, err := connectsItself(cmd, connection)
		if err != nil {
			return err
		}
		files, _, err := loadAllWithInput(cmd, slices.Concat(*paths, more))
		var pipelines []*spec.Pipeline
		for _, f := range files {
			pipelines, err = append(pipelines, &f.Pipeline), errors.Join(err, f.CheckServe())
		}
		if err != nil {
			return err
		}
		var report *api.DoctorReport
		if direct {
			report, err = examine(r.ctx, cmd.Flags(), pipelines)
		} else {
			report, err = r.Doctor(r.ctx, pipelines)
			if err != nil && !errors.As(err, new(*api.Problem)) {
				err = fmt.Errorf("%w\nWithout a host, give doctor the host's --nats and credentials, or its --config", err)
			}
		}
		if err != nil {
			return err
		}
		return r.printDoctor(report)
	})
}

// connectsItself reports whether doctor connects to NATS directly instead of asking a host. It ignores NATS_URL, which is often
// set together with a person's credentials rather than a host's.
func connectsItself(cmd *cobra.Command, connection *pflag.FlagSet) (bool, error) {
	var given string
	connection.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			given = f.Name
		}
	})
	if cmd.Flags().Changed("host") {
		if given != "" {
			return false, usageErrorf("--%s does not go with --host, since a host judges its own settings", given)
		}
		return false, nil
	}
	return given != "" || os.Getenv("WASMARK_HOST") == "" && os.Getenv("WASMARK_NATS")+os.Getenv("WASMARK_CONTEXT") != "", nil
}

func examine(ctx context.Context, flags *pflag.FlagSet, pipelines []*spec.Pipeline) (*api.DoctorReport, error) {
	s, err := settings.Load(flags)
	if err != nil {
		return nil, err
	}
	if s.Embedded() {
		return nil, usageErrorf("these settings name no NATS server: add --nats URL or, for an embedded broker, ask its host with --host")
	}
	inspector, err := natsclient.OpenInspector(ctx, s.NATS)
	if err != nil {
		return nil, err
	}
	defer inspector.Close()
	host := doctor.Host{Prefix: s.Prefix, Replicas: s.Replicas, Lease: s.Lease, CheckpointInterval: s.CheckpointInterval}
	report, err := doctor.Examine(ctx, inspector, host, pipelines)
	if err != nil {
		return nil, err
	}
	return server.DoctorReportOf(report), nil
}

func (r *remote) printDoctor(report *api.DoctorReport) error {
	lines := doctorLines(report)
	if r.json {
		lines = lines[:1]
	}
	for _, line := range lines {
		if err := r.report(report, "%s", line); err != nil {
			return err
		}
	}
	if countFindings(report, api.SeverityProblem) > 0 {
		return exitStatus(exitFailure)
	}
	return nil
}
