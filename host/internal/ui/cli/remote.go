package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
	"github.com/wasmark/wasmark/host/internal/retry"
	"github.com/wasmark/wasmark/host/internal/settings"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// remote is one run of a command that talks to a host.
type remote struct {
	*api.Client
	ctx       context.Context
	out, note io.Writer
	json      bool
}

// remoteCommand adds --host and --json to cmd, and makes it call run with a client for that host.
func remoteCommand(cmd *cobra.Command, run func(r *remote, args []string) error) *cobra.Command {
	cmd.Flags().String("host", "", "the host's `URL` (default $WASMARK_HOST, or else http://"+settings.DefaultListen+")")
	asJSON := cmd.Flags().Bool("json", false, "print JSON, for scripts")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := clientFor(cmd)
		if err != nil {
			return usageError{err}
		}
		err = run(&remote{client, cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr(), *asJSON}, args)
		if err != nil && cmd.Context().Err() != nil {
			return exitInterrupted
		}
		return err
	}
	return cmd
}

func clientFor(cmd *cobra.Command) (*api.Client, error) {
	return newClient(cmp.Or(cmd.Flags().Lookup("host").Value.String(), os.Getenv("WASMARK_HOST"), settings.DefaultListen))
}

// newClient takes the token from the environment alone, since other users can read a process's flags.
func newClient(host string) (*api.Client, error) {
	return api.NewClient(host, os.Getenv("WASMARK_API_TOKEN"), os.Getenv("WASMARK_API_CA"))
}

// report prints one line: value as JSON with --json, and otherwise the formatted text.
func (r *remote) report(value any, format string, args ...any) error {
	text := fmt.Sprintf(format, args...)
	if r.json {
		var line strings.Builder
		encoder := json.NewEncoder(&line)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(value); err != nil {
			return err
		}
		text = strings.TrimSuffix(line.String(), "\n")
	}
	_, err := fmt.Fprintln(r.out, escaped(text))
	return err
}

// poll calls check, less and less often, until it is done or fails, or the time is up.
func (r *remote) poll(timeout time.Duration, check func() (done bool, err error)) (done bool, err error) {
	deadline := time.Now().Add(timeout)
	pauses := retry.NewBackoff(10*time.Millisecond, time.Second)
	for {
		done, err = check()
		if done || err != nil || time.Now().After(deadline) {
			return done, err
		}
		if err := retry.Sleep(r.ctx, min(pauses.Next(), time.Until(deadline))); err != nil {
			return false, err
		}
	}
}

func addTimeoutFlag(cmd *cobra.Command, timeout *time.Duration) {
	cmd.Flags().DurationVar(timeout, "timeout", time.Minute, "stop waiting after this `duration`")
}

// takesPipelineNames makes cmd require at least one pipeline name, and adds completion for the names. It allows up to `most`
// names, or any number if that is -1.
func takesPipelineNames(cmd *cobra.Command, most int) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return fmt.Errorf("%s needs the name of a pipeline; `wasmark list` shows them", cmd.Name())
		case most > 0 && len(args) > most:
			return fmt.Errorf("%s takes one pipeline, but got %d", cmd.Name(), len(args))
		}
		for _, name := range args {
			if isYAML(name) || name == "" {
				return fmt.Errorf("%s takes a pipeline's name, not %q; `wasmark list` shows them", cmd.Name(), name)
			}
		}
		return nil
	}
	cmd.ValidArgsFunction = completeFromHost(most, pipelineNames)
	return cmd
}

// attach connects to the broker that the command's connection flags name.
func attach(cmd *cobra.Command) (*natsclient.Conn, error) {
	s, err := settings.Load(cmd.Flags())
	if err != nil {
		return nil, err
	}
	// The embedded broker on this machine may not belong to the host that WASMARK_HOST names, and a backfill cannot be undone.
	if s.Embedded() && os.Getenv("WASMARK_HOST") != "" {
		return nil, errors.New("WASMARK_HOST names a host, but this needs its broker; " +
			"give --nats URL or set WASMARK_NATS, or unset WASMARK_HOST to use the embedded broker on this machine")
	}
	return natsclient.Attach(cmd.Context(), s, slog.New(slog.DiscardHandler))
}
