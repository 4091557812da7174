// Command noisy counts records of the form "SECOND WORD" under their word, and prints each. It panics on the word "panic".
package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/wasmark/wasmark/sdk"
)

type config struct{}

func extract(_ *config, r *sdk.Record, out *sdk.Emitter[int]) error {
	text, word, _ := strings.Cut(string(r.Payload), " ")
	if word == "panic" {
		panic("as asked")
	}
	fmt.Println("saw", word)
	second, err := strconv.ParseInt(text, 10, 64)
	out.Event(second*int64(time.Second), word, 1)
	return err
}

func finish(_ *config, n *int, w sdk.Window) any {
	if w.Key == "unfinished" {
		panic("no result")
	}
	return map[string]int{"n": *n}
}

func init() {
	sdk.Register(sdk.Plugin[config, int, int]{
		Name: "noisy", Extract: extract, Finish: finish, Add: func(_ *config, n *int, e sdk.Event[int]) { *n += e.Value },
	})
}

func main() {}
