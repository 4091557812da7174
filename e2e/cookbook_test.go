package e2e

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/e2e/internal/harness"
)

// A recipe is what one section of docs/cookbook.md shows.
type recipe struct {
	title     string
	pipelines []shownPipeline // upstream first
	sample    string          // the name of the data file
	records   string          // the first lines of that file
	commands  []string        // the arguments of each wasmark command in the pipe
	results   string          // the first lines of the last command's output
}

type shownPipeline struct{ name, excerpt string }

var (
	recipePipeline = regexp.MustCompile("(?s)\\(\\.\\./configs/cookbook/([\\w-]+)\\.yaml\\):\n\n```yaml\n(.+?)```")
	recipeConsole  = regexp.MustCompile("(?s)```console\n\\$ head -n (\\d+) (\\S+)\n(.+?\n)\\$ wasmark ([^\n]+)\n([^`]+)```")
	sourceStream   = regexp.MustCompile(`- stream: (\w+)`)
)

func cookbookPath(t *testing.T, name string) string {
	t.Helper()
	return filepath.Join(harness.Root(t), "configs", "cookbook", name)
}

// readRecipes fails if a section has a block that the tests would not check, or if the page leaves out a pipeline.
func readRecipes(t *testing.T) []recipe {
	t.Helper()
	page := readText(t, filepath.Join(harness.Root(t), "docs", "cookbook.md"))
	var recipes []recipe
	for _, section := range strings.Split(page, "\n## ")[1:] {
		title, _, _ := strings.Cut(section, "\n")
		pipelines, console := recipePipeline.FindAllStringSubmatch(section, -1), recipeConsole.FindStringSubmatch(section)
		if pipelines == nil || console == nil || strings.Count(section, "```") != 2*(len(pipelines)+1) {
			t.Fatalf("%q must have a link before each block of YAML, and one console block with head and wasmark", title)
		}
		if console[1] != strconv.Itoa(strings.Count(console[3], "\n")) {
			t.Fatalf("%q does not show the %s lines that head prints", title, console[1])
		}
		r := recipe{title: title, sample: console[2], records: console[3], results: console[5]}
		r.commands = strings.Split(console[4], " | wasmark ")
		for _, match := range pipelines {
			r.pipelines = append(r.pipelines, shownPipeline{name: match[1], excerpt: match[2]})
		}
		recipes = append(recipes, r)
	}
	files, err := filepath.Glob(cookbookPath(t, "*.yaml"))
	if err != nil || len(files) == 0 || len(recipes) == 0 {
		t.Fatalf("found %d files and %d recipes: %v", len(files), len(recipes), err)
	}
	for _, file := range files {
		if !strings.HasSuffix(file, ".test.yaml") && !strings.Contains(page, "/"+filepath.Base(file)+"):") {
			t.Errorf("docs/cookbook.md does not show %s", file)
		}
	}
	return recipes
}

// runInCookbook runs wasmark in the cookbook's folder, and returns the standard output of a command that succeeded.
func runInCookbook(t *testing.T, input string, args ...string) string {
	t.Helper()
	cmd := harness.Command(t, harness.Binary(t), args...)
	cmd.Dir, cmd.Stdin = cookbookPath(t, "."), strings.NewReader(input)
	out := harness.Finish(t, cmd)
	if out.Code != 0 {
		t.Fatalf("wasmark %s: %+v", strings.Join(args, " "), out)
	}
	return out.Stdout
}

func TestCookbookShowsItsFilesAndTheirResults(t *testing.T) {
	t.Parallel()
	for _, r := range readRecipes(t) {
		t.Run(r.title, func(t *testing.T) {
			t.Parallel()
			for _, p := range r.pipelines {
				if !strings.Contains(readText(t, cookbookPath(t, p.name+".yaml")), "\n\n"+p.excerpt+"\n") {
					t.Errorf("%s.yaml does not have this between two blank lines:\n%s", p.name, p.excerpt)
				}
				runInCookbook(t, "", "test", p.name+".yaml")
			}
			if !strings.HasPrefix(readText(t, cookbookPath(t, r.sample)), r.records) {
				t.Errorf("%s does not start with:\n%s", r.sample, r.records)
			}
			output := ""
			for _, command := range r.commands {
				output = runInCookbook(t, output, strings.Fields(command)...)
			}
			if !strings.HasPrefix(output, r.results) {
				t.Errorf("the page shows:\n%sbut the command prints:\n%s", r.results, output)
			}
		})
	}
}

func TestCookbookGivesTheSameResultsOnABroker(t *testing.T) {
	t.Parallel()
	// A broker gives the records other arrival times than a sample has.
	recipes := slices.DeleteFunc(readRecipes(t), func(r recipe) bool { return strings.Contains(r.commands[0], "--arrival") })
	host := "--host=http://" + harness.Serve(t).Listen
	runInCookbook(t, "", "apply", host, "-f", ".")
	for _, r := range recipes {
		first := r.pipelines[0].name
		streams := sourceStream.FindAllStringSubmatch(readText(t, cookbookPath(t, first+".yaml")), -1)
		if streams == nil {
			t.Fatalf("%s.yaml reads no stream", first)
		}
		for i, stream := range streams {
			input := strings.Fields(r.commands[0])[2+i] // FILE or NAME=FILE
			runInCookbook(t, "", "publish", host, stream[1]+".all", "-f", input[strings.Index(input, "=")+1:], "--create-stream", stream[1])
		}
	}
	for _, r := range recipes {
		last := r.pipelines[len(r.pipelines)-1].name
		got := runInCookbook(t, "", "tail", host, last, "-n", strconv.Itoa(strings.Count(r.results, "\n")))
		if got != r.results {
			t.Errorf("the page shows:\n%sbut %s sends:\n%s", r.results, last, got)
		}
	}
}
