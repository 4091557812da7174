package e2e

import (
	"bufio"
	"os"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestDemoShowsOnTimeCorrectedAndLate(t *testing.T) {
	t.Parallel()
	cmd := harness.Command(t, harness.Binary(t), "demo", "--for", harness.Timeout.String())
	out, err := cmd.StdoutPipe()
	harness.Must(t, "open the output", err)
	harness.Must(t, "start the demo", cmd.Start())
	missing := map[string]bool{"on time ": true, "corrected ": true, "late ": true, "The console": true}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if _, url, ok := strings.Cut(lines.Text(), " is at http"); ok {
			wantDemoChain(t, "http"+url)
		}
		for start := range missing {
			if strings.HasPrefix(lines.Text(), start) {
				delete(missing, start)
				if len(missing) == 0 && cmd.Process.Signal(os.Interrupt) != nil {
					t.Skip("this system cannot interrupt the demo")
				}
			}
		}
	}
	if err := cmd.Wait(); err != nil || len(missing) > 0 {
		t.Errorf("it ended with %v, and never showed %v", err, missing)
	}
}

func wantDemoChain(t *testing.T, url string) {
	t.Helper()
	out := harness.Run(t, "lineage", "--host", url, "checkout+")
	for _, name := range []string{"orders-per-shop", "revenue-per-shop", "revenue-total", "daily-close"} {
		if !strings.Contains(out.Stdout, name) {
			t.Errorf("%s is not downstream of checkout: %+v", name, out)
		}
	}
}

func TestDemoEndsByItself(t *testing.T) {
	t.Parallel()
	if out := harness.Run(t, "demo", "--for", "100ms"); out.Code != 0 || out.Stderr != "" {
		t.Errorf("%+v", out)
	}
}
