package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// talkative returns a pipeline of the plugin testdata/talkative, whose config starts on line 6.
func talkative(t *testing.T, config string) string {
	t.Helper()
	return counting("builtin:stats", harness.GoPlugin(t, "./e2e/testdata/talkative"), " {time: t, aggregates: {n: count}}", "\n    "+config)
}

// salesCSV needs the plugin's list: it has a title, other spellings, and commas in both a text and a number.
const salesCSV = "Sales;of;March\nAt;Shop;Amount\n1;1,5;2,5\n2;1,5;0,5\n"

// inProject moves the operator to a folder with p.yaml, its test and sales.csv.
func (o operator) inProject(pipeline string) operator {
	o.dir = o.t.TempDir()
	for name, text := range map[string]string{
		"p.yaml": o.own(pipeline), "sales.csv": salesCSV,
		"p.test.yaml": `tests: [{name: t, steps: [{send_file: sales.csv}, {end: all}, {expect: {results: [{key: "1,5", value: {n: 3}}]}}]}]`,
	} {
		harness.Must(o.t, "write "+name, os.WriteFile(filepath.Join(o.dir, name), []byte(text), 0o600))
	}
	return o
}

func TestTheOptionalPartsOfThePluginInterface(t *testing.T) {
	t.Parallel()
	eachOperator(t, harness.Serve(t), map[string]func(operator){
		"position": aFaultIsPlacedWithinItsString,
		"warning":  aConfigWarningIsShownAndStopsNothing,
		"fields":   aCSVFileIsReadByTheListedFields,
		"diff":     thePluginJudgesAChange,
	})
}

func aFaultIsPlacedWithinItsString(o operator) {
	o = o.inProject(talkative(o.t, "scale: 1\n    note: >\r\n      größer\r\n      als é ? b\r"))
	for line, code := range map[string]int{
		"validate p.yaml": 1, "replay p.yaml sales.csv": 1, "test p.yaml": 1, "tune p.yaml sales.csv": 1,
		"apply -f p.yaml": 1, "diff -f p.yaml": 2,
	} {
		o.exits(code, line).has("p.yaml:9:13: plugin.config: remove the question mark")
	}
}

func aConfigWarningIsShownAndStopsNothing(o operator) {
	o = o.inProject(talkative(o.t, "scale: 1\n    note: hey!"))
	for _, line := range []string{"validate p.yaml", "replay p.yaml sales.csv", "test p.yaml", "tune p.yaml sales.csv"} {
		o.does(line).has("p.yaml:7:11: warning: plugin.config: the note is loud", "!\x1b")
	}
	const warning = "warning: ¤: p.yaml:7:11: plugin.config: the note is loud"
	o.exits(1, "diff -f p.yaml").has(warning)
	o.does("apply -f p.yaml").has(warning, "¤ created")
	o.does("diff -f p.yaml --json").has(warning, `"config_warnings":[{"location":"/plugin/config/note"`)
}

func aCSVFileIsReadByTheListedFields(o operator) {
	o = o.inProject(talkative(o.t, "scale: 1"))
	o.does("replay p.yaml sales.csv").has(`"key":"1,5"`, `"value":{"n":3}`)
	o.does("test p.yaml").has("1 test passed")
	o.does("tune p.yaml sales.csv --json").has(`"events": 2`, `"partition_by": "plugin"`)
	o.piping(talkative(o.t, "scale: 1")).does("apply -f -")
	o.does("publish ¤.a --create-stream ¤ -f sales.csv")
	o.does("publish ¤.a", `{"at":20,"shop":"a","amount":1}`)
	o.does("tail ¤ -n 1").has(`"key":"1,5"`, `"value":{"n":3}`)
}

func thePluginJudgesAChange(o operator) {
	scale := func(n string) operator { return o.piping(talkative(o.t, "scale: "+n)) }
	o.start(talkative(o.t, "scale: 1"), `{"at":1,"shop":"a","amount":1}`)
	o.sees("status ¤", "1 read")

	// After a migration has failed, the plugin is asked about the checkpoint's scale, and not the definition's.
	scale("13").exits(1, "apply -f - --wait").has("multiplied by 13", "still runs revision 1", "unlucky")
	scale("26").exits(1, "diff -f -").has("multiplied by 26")
	scale("1").exits(1, "diff -f -").has("keep its open windows.", "!multiplied")
	scale("2").exits(1, "diff -f -").has("keep its open windows, which the plugin would migrate.\n  Sums are multiplied by 2.\n")
	scale("2").exits(1, "diff -f - --json").has(`"state":"migrated"`, `"migration_checked":true`, `"effects":["Sums are multiplied by 2."]`)
	scale("2").does("apply -f - --wait").has("(revision 3, open windows kept and migrated)\n  Sums are multiplied by 2.\n")

	const refusal = " is not a multiple of 2, so the open windows cannot be kept"
	scale("3").exits(1, "diff -f -").has("would be refused: 3"+refusal, "!multiplied")
	scale("3").exits(1, "diff -f - --json").has(`"state":"needs_reset"`, "!migration_checked")
	scale("3").exits(1, "apply -f -").has("standard input:3:1: 3"+refusal, "--reset")
	o.exits(1, "rollback ¤ --to 1").has("1" + refusal)
	o.does("publish ¤.a", `{"at":20,"shop":"a","amount":1}`)
	o.wantResults("¤", "[0,10)=2")
	scale("3").does("apply -f - --reset --wait").has("¤ reset", "!multiplied")
}
