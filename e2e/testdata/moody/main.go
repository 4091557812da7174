// Command moody counts records of the form "SECOND WORD", and misbehaves as the
// word says. Its config {"base": N} is the base in which accumulators are
// written; it can migrate from any but base 36. A word that starts with "key" is
// a key, and finish panics on those that go on with z, unless the config says "fixed".
package main

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/sdk/raw"
)

var (
	kept  [][]byte
	fixed bool
)

func main() {}

func init() {
	raw.Register(raw.Plugin[int]{Name: "moody", Configure: configure, Extract: extract, Add: add, Finish: finish, Migrate: migrate})
}

func baseOf(config []byte) (int, error) {
	base, _, _ := strings.Cut(string(config), ",")
	return strconv.Atoi(strings.Trim(base, `{"base:}`))
}

func configure(c *abi.Config) (*int, abi.Configured, error) {
	base, err := baseOf(c.JSON)
	fixed = strings.Contains(string(c.JSON), "fixed")
	return &base, abi.Configured{Fingerprint: []byte(strconv.Itoa(base)), Summary: []byte("Counts, when it feels like it.")}, err
}

func extract(_ *int, dst []byte, r *abi.Record) ([]byte, error) {
	second, word, _ := strings.Cut(string(r.Payload), " ")
	switch word {
	case "panic":
		panic("not in the mood")
	case "exit":
		os.Exit(3)
	case "recurse":
		recurse(0)
	case "hog":
		for {
			kept = append(kept, make([]byte, 1<<20))
		}
	case "leak":
		kept = append(kept, make([]byte, 4<<10))
	case "flood":
		for range 10_000 {
			os.Stdout.WriteString("so much to say\n")
		}
	}
	t, err := strconv.ParseInt(second, 10, 64)
	event := abi.Output{Time: t * 1e9, Value: []byte(word)}
	if key, ok := strings.CutPrefix(word, "key"); ok {
		event.Key = []byte(key)
	}
	return event.Append(dst), err
}

func recurse(n int) int { return recurse(n+1) + 1 }

func add(base *int, dst []byte, g *abi.Group) ([]byte, error) {
	n, _ := strconv.ParseInt(string(g.Accumulator), *base, 64)
	for frame, rest, ok := abi.Next(g.Values); ok; frame, rest, ok = abi.Next(rest) {
		var v abi.Value
		v.Decode(frame)
		switch string(v.Bytes) {
		case "sulk":
			panic("will not add")
		case "babble":
			n = -1 << 40
		}
		n++
	}
	return strconv.AppendInt(dst, n, *base), nil
}

func finish(base *int, dst []byte, w *abi.Window) ([]byte, error) {
	if !fixed && strings.HasPrefix(string(w.Key), "z") {
		panic("no results for z")
	}
	n, err := strconv.ParseInt(string(w.Accumulator), *base, 64)
	if n < 0 {
		return append(dst, `{"n":`...), nil
	}
	return append(dst, `{"n":`+strconv.FormatInt(n, 10)+`,"total":`+strconv.Itoa(*base)+`}`...), err
}

func migrate(base *int, dst []byte, old *abi.Migration) ([]byte, error) {
	from, _ := baseOf(old.Config)
	if from == 36 {
		return nil, errors.New("base 36 is beyond me")
	}
	n, err := strconv.ParseInt(string(old.Accumulator), from, 64)
	return strconv.AppendInt(dst, n, *base), err
}
