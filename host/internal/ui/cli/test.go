package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/tools/pipetest"
	"github.com/wasmark/wasmark/host/internal/tools/replay"
	"github.com/wasmark/wasmark/host/internal/wasm/sandbox"
)

func newTestCommand() *cobra.Command {
	var only string
	var tables tableFlag
	cmd := &cobra.Command{
		Use:   "test [PATH...]",
		Short: "Run the tests that lie beside pipelines",
		Long: `Run the tests in NAME.test.yaml against the pipeline in NAME.yaml: on virtual
time, with the real plugin, and without a broker. A test sends records, moves the
clock and says what must come out:

  tests:
    - name: a window fires when the watermark passes its end
      steps:
        - send: {shop: a, created_at: 2026-03-01T10:01:00Z}
        - expect: nothing
        - send: {shop: a, created_at: 2026-03-01T10:06:00Z}
        - expect:
            results:
              - {key: a, end: 2026-03-01T10:05:00Z, value: {n: 1}}

PATH is a test file, a pipeline file, or a folder to search; the default is the
current folder. Each test runs at several batch sizes and on new instances, to
catch a plugin that is not pure.`,
		Example: "  wasmark test\n  wasmark test orders.yaml --run late",
		RunE: func(cmd *cobra.Command, paths []string) error {
			pattern, err := regexp.Compile(only)
			if err != nil {
				return usageErrorf("--run: %w", err)
			}
			if len(paths) == 0 {
				paths = []string{"."}
			}
			values, err := valuesOf(cmd)
			if err != nil {
				return err
			}
			t := testRun{only: pattern, values: values, tables: tables, out: cmd.OutOrStdout(), note: cmd.ErrOrStderr()}
			return t.all(cmd.Context(), paths)
		},
	}
	cmd.Flags().StringVar(&only, "run", "", "run only the tests whose name matches `REGEXP`")
	tables.add(cmd.Flags())
	return cmd
}

type testRun struct {
	only      *regexp.Regexp
	values    *spec.Values
	tables    tableFlag
	out, note io.Writer

	passed, failed uint64
}

func (t *testRun) all(ctx context.Context, paths []string) error {
	files, faults := pipetest.Find(paths...)
	rt, err := sandbox.NewRuntime(sandbox.Options{CacheDir: cacheDir()})
	if err != nil {
		return err
	}
	defer rt.Close()
	for _, path := range files {
		faults = errors.Join(faults, t.file(ctx, rt, path))
		if ctx.Err() != nil {
			return exitInterrupted
		}
	}
	if t.passed+t.failed > 0 {
		fmt.Fprintf(t.out, "%s passed, %d failed\n", humanize.Count(t.passed, "test"), t.failed)
	}
	switch {
	case faults != nil:
		return faults
	case t.failed > 0:
		return exitStatus(exitFailure)
	case t.passed == 0:
		return fmt.Errorf("no test's name matches --run %q", t.only)
	}
	return nil
}

func (t *testRun) file(ctx context.Context, rt *sandbox.Runtime, path string) error {
	suite, err := pipetest.Load(path, t.values, pipetest.ListedFields(ctx, rt, fetchPlugin))
	if err != nil {
		return err
	}
	tests := slices.DeleteFunc(suite.Tests, func(test *pipetest.Test) bool { return !t.only.MatchString(test.Name) })
	if len(tests) == 0 {
		return nil
	}
	runner, err := pipetest.NewRunner(ctx, rt, suite, fetchPlugin, slog.New(slog.NewTextHandler(t.note, nil)))
	if err != nil {
		return err
	}
	printConfigWarnings(t.note, runner.Warnings)
	runner.Tables, _, err = replay.ReadTables(suite.Pipeline, t.tables, warnOn(t.note))
	if err != nil {
		return err
	}
	for _, test := range tests {
		failures := runner.Run(ctx, test)
		if err := ctx.Err(); err != nil {
			return err
		}
		verdict, count := "ok  ", &t.passed
		if len(failures) > 0 {
			verdict, count = "FAIL", &t.failed
		}
		*count++
		fmt.Fprintln(t.out, printable(fmt.Sprintf("%s  %s:%d  %s", verdict, path, test.Line, test.Name)))
		for _, f := range failures {
			fmt.Fprintln(t.out, printable(fmt.Sprintf("      %s:%d: %s", path, f.Line, f.Summary)))
			for _, line := range f.Details {
				fmt.Fprintln(t.out, "       ", printable(line))
			}
		}
	}
	return nil
}
