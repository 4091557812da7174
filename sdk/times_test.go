package sdk

import (
	"encoding/json"
	"os"
	"strconv"
	"testing"

	"github.com/wasmark/wasmark/sdk/eventtime"
)

// The Rust SDK reads the same file. A time that must be refused has null there.
func TestTimesThatBothSDKsRead(t *testing.T) {
	var times map[string]string
	text, err := os.ReadFile("testdata/times.json")
	if err != nil || json.Unmarshal(text, &times) != nil || len(times) == 0 {
		t.Fatalf("unreadable vectors: %v", err)
	}
	parser, err := eventtime.New("", nil)
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range times {
		if got, err := parser.Parse([]byte(text)); (err != nil) != (want == "") || err == nil && strconv.FormatInt(got, 10) != want {
			t.Errorf("%q: got %d, %v; want %q", text, got, err, want)
		}
	}
}
