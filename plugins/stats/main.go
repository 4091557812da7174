// Stats is builtin:stats, which counts, sums and ranks the fields of JSON
// records. docs/stats.md is its reference.
package main

import (
	_ "time/tzdata" // a guest has no files to read zones from

	"github.com/wasmark/wasmark/sdk/raw"
)

var plugin = raw.Plugin[stats]{
	Name:      "stats",
	Configure: configure,
	Extract:   (*stats).extract,
	Add:       (*stats).add,
	Merge:     (*stats).merge,
	Finish:    (*stats).finish,
}

func init() { raw.Register(plugin) }

func main() {}
