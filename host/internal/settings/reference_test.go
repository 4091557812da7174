package settings

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestAContextsReferencesAreResolved(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	write(t, file, "filed\n")
	for fields, want := range map[string]Connection{
		`"user":"u","password":"env://SECRET"`:                         {User: "u", Password: "hunter2"},
		fmt.Sprintf(`"token":%q`, "file://"+file):                      {Token: "filed"},
		`"user_jwt":"data:text/plain;base64,ag==","user_seed":"plain"`: {JWT: "j", Seed: "plain"},
		`"user":"u","password":"data:is-no-reference"`:                 {User: "u", Password: "data:is-no-reference"},
		`"creds":"data:;base64,` + inBase64("hunter2") + `"`:           {Creds: "the embedded data", CredsContent: "hunter2"},
		`"nkey":"env://SECRET"`:                                        {NKey: "the variable SECRET", NKeyContent: "hunter2"},
		`"creds":"file://my.creds","ca":"file://ca.pem"`:               {Creds: "my.creds", TLSCA: "ca.pem"},
	} {
		want.URL, want.URLOrigin, want.Timeout = "a.test", `context "work"`, 5*time.Second
		got := given{context: `{"url":"a.test",` + fields + "}", env: "SECRET=hunter2", args: "--context work"}.mustLoad(t).NATS
		if diff := cmp.Diff(want, got); diff != "" || strings.Contains(fmt.Sprintf("%+v", got), "hunter2") {
			t.Errorf("%s gives %+v:\n%s", fields, got, diff)
		}
	}
	replaced := given{context: `{"url":"a.test","creds":"op://vault/item"}`, args: "--context work --token env://SECRET"}
	if got := replaced.mustLoad(t).NATS.Token; got != "env://SECRET" {
		t.Errorf("a token from a flag became %q", string(got))
	}
}

func TestAReferenceThatCannotBeResolvedIsNamed(t *testing.T) {
	for reference, want := range map[string]string{
		"env://NO_SUCH_VARIABLE": "the variable NO_SUCH_VARIABLE is empty or not set",
		"env://hunter2!":         "the name of a variable",
		"file://gone":            "open gone",
		"data:;base64,hunter2!":  "not valid base64",
		"op://vault/hunter2":     "op:// is not supported",
		"nsc://operator/hunter2": "nsc:// is not supported",
	} {
		_, err := given{context: fmt.Sprintf(`{"url":"a.test","token":%q}`, reference), args: "--context work"}.load(t)
		if err == nil || !strings.Contains(err.Error(), `context "work": token: `) || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", reference, err, want)
		}
	}
}

// The error from opening a file quotes its path, so such a value has to be refused before that.
func TestASecretInPlaceOfAFileIsRefusedUnquoted(t *testing.T) {
	seed := "SU" + strings.Repeat("HUNTER2", 8)
	forms := []string{
		seed, " " + seed, `"` + seed + `"`, "short\nlines", inBase64(seed), hex.EncodeToString([]byte(seed)), "data:," + seed[:20],
		strings.Repeat("MC4CAQAw/", 7),
		"eyJ0eXAiOiJKV1QiLCJhbGciOiJlZDI1NTE5LW5rZXkifQ.e30.c2ln", `{"token":"hunter2"}`, "nats://u:hunter2@a.test",
	}
	partners := map[string]string{"tlscert": "--tlskey k", "tlskey": "--tlscert c", "api-cert": "--api-key k", "api-key": "--api-cert c"}
	for _, name := range []string{"creds", "nkey", "tlscert", "tlskey", "tlsca", "api-cert", "api-key", "context"} {
		for _, form := range forms {
			_, err := given{file: fmt.Sprintf("%s: %q", name, form), args: "--nats a.test " + partners[name]}.load(t)
			if err == nil || strings.Contains(err.Error(), form[2:10]) {
				t.Errorf("%s: %q: got %v", name, form, err)
			}
		}
	}
	for _, g := range []given{{args: "--config " + seed}, {file: seed + ": x"}} {
		if _, err := g.load(t); err == nil || strings.Contains(err.Error(), seed) {
			t.Errorf("%+v: got %v", g, err)
		}
	}

	hashed := filepath.Join(t.TempDir(), strings.Repeat("0a", 32))
	write(t, hashed, "")
	if got := (given{file: fmt.Sprintf("creds: %q", hashed), args: "--nats a.test"}).mustLoad(t).NATS.Creds; got != hashed {
		t.Errorf("a file with a hash for its name became %q", got)
	}
}
