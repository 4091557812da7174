package main

import (
	"strings"
	"testing"
)

func TestPairsGiveTheMedianRatio(t *testing.T) {
	var results table
	results.addPairs("work", []figure{{10, "s"}, {20, "s"}, {90, "s"}}, "other", []figure{{40, "s"}, {10, "s"}, {30, "s"}})
	var text strings.Builder
	results.print(&text)
	if want := "| work | 20 s | other | 30 s | 2.00 (0.25 to 3.00) |  |\n"; !strings.HasSuffix(text.String(), want) {
		t.Errorf("got %q, want the row %q", text.String(), want)
	}
}
