package sdk

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/wasmark/wasmark/sdk/eventtime"
)

// timeVectors is testdata/times.json, which the Rust SDK's tests read too.
type timeVectors struct {
	Times []struct {
		About, Format, Zone string
		Near                *int64            `json:",string"` // the arrival time, if there is one
		Read                map[string]string // each text's nanoseconds since 1970
		Reject              map[string]string // a part of each text's error
	}
	RefusedFormats map[string]string `json:"refused_formats"` // a part of each format's error
}

func readTimeVectors(t *testing.T) (vectors timeVectors) {
	t.Helper()
	text, err := os.ReadFile("testdata/times.json")
	if err == nil {
		err = json.Unmarshal(text, &vectors)
	}
	if err != nil || len(vectors.Times) == 0 || len(vectors.RefusedFormats) == 0 {
		t.Fatalf("unreadable vectors: %v", err)
	}
	return vectors
}

func TestTimesThatBothSDKsRead(t *testing.T) {
	for _, group := range readTimeVectors(t).Times {
		location, err := time.LoadLocation(group.Zone)
		if err != nil {
			t.Fatal(err)
		}
		parser, err := eventtime.New(group.Format, location)
		if err != nil {
			t.Fatal(err)
		}
		parse := func(text string) (int64, error) {
			if group.Near != nil {
				return parser.ParseNear([]byte(text), *group.Near)
			}
			return parser.Parse([]byte(text))
		}
		for text, want := range group.Read {
			if got, err := parse(text); err != nil || strconv.FormatInt(got, 10) != want {
				t.Errorf("%s: %q: got %d, %v; want %s", group.About, text, got, err, want)
			}
		}
		for text, want := range group.Reject {
			if got, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %q: got %d, %v; want the error %q", group.About, text, got, err, want)
			}
		}
	}
}

func TestTimeFormatsThatBothSDKsRefuse(t *testing.T) {
	for format, want := range readTimeVectors(t).RefusedFormats {
		if _, err := eventtime.New(format, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want the error %q", format, err, want)
		}
	}
}
