package e2e

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

func TestListsAreOneObjectWithTheKeyThatTheManualGives(t *testing.T) {
	t.Parallel()
	o := newOperator(t, harness.Serve(t), "p")
	o.piping(counting()).does("apply -f -")
	o.piping(summing).does("apply -f -")
	manual := readText(t, filepath.Join(harness.Root(t), "docs/operating.md"))
	for command, items := range map[string]int{"list": 2, "plugin list": 1, "history NAME": 1} {
		row := regexp.MustCompile(`(?m)^\| .` + command + ` --json. \| .(\w+). \|$`).FindStringSubmatch(manual)
		if row == nil {
			t.Fatalf("the manual does not give the key of %s --json", command)
		}
		out := o.does(strings.Replace(command, "NAME", "¤", 1) + " --json")
		var object map[string][]json.RawMessage
		out.decode(&object)
		if strings.Count(out.text, "\n") != 1 || len(object[row[1]]) != items {
			t.Errorf("%s --json printed %s; want one line, with %d items under %q", command, out.text, items, row[1])
		}
	}
}
