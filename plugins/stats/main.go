// Stats is builtin:stats, which filters JSON records and aggregates their fields. docs/stats.md is its reference.
//
// configure compiles a config to a plan (plan.go). extract evaluates the plan's expressions on each record (extract.go), package
// aggregate folds what they give, and finish evaluates select and having on the aggregates (finish.go).
package main

import (
	_ "time/tzdata" // a guest has no files to read zones from

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/raw"
)

var plugin = raw.Plugin[stats]{
	Name:      "stats",
	Configure: configure,
	Extract:   (*stats).extract,
	Add:       func(s *stats, dst []byte, g *abi.Group) ([]byte, error) { return s.aggregates.Add(dst, g) },
	Merge:     func(s *stats, dst []byte, m *abi.Merge) ([]byte, error) { return s.aggregates.Merge(dst, m) },
	Finish:    (*stats).finish,
	Migrate:   (*stats).migrate,
	Diff:      (*stats).diff,
	Hold:      (*stats).hold,
}

func init() { raw.Register(plugin) }

func main() {}
