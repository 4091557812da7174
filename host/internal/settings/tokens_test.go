package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wasmark/wasmark/host/internal/core/access"
)

const oneToken = `- name: payments
  token: 0123456789-secret
  role: admin
  selector: team=payments,tier!=test
  streams: [ORDERS, PAY_*]
  subjects: [orders.>]
`

func tokensIn(t *testing.T, text string) ([]*access.Token, error) {
	path := filepath.Join(t.TempDir(), "tokens.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return API{TokensFile: path, ReadToken: "released-read-secret"}.Tokens()
}

func TestATokenHasOnlyWhatItLists(t *testing.T) {
	text := oneToken + `- {name: ops, token: 9876543210-secret, role: read, selector: "*"}`
	tokens, err := tokensIn(t, "\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n"))
	if err != nil || len(tokens) != 3 {
		t.Fatalf("got %v and %v", tokens, err)
	}
	team, ops := tokens[1], tokens[2]
	for i, holds := range []bool{
		team.Admin, team.Hash == access.Hash("0123456789-secret"), !ops.Admin, ops.Scope == nil,
		team.Sees(map[string]string{"team": "payments"}), !team.Sees(nil), !team.Sees(map[string]string{"team": "payments", "tier": "test"}),
		team.HasStream("PAY_IN"), !team.HasStream("ORDERS2"), team.HasSubjects("orders.*.x"), !team.HasSubjects("*.x"),
		!team.HasBucket("ORDERS"), !team.HasPlugin("payments"),
	} {
		if !holds {
			t.Errorf("statement %d does not hold", i)
		}
	}
}

func TestAFaultyTokensFileIsRefusedWithoutQuotingIt(t *testing.T) {
	for want, change := range map[string][2]string{
		"there are no tokens":        {oneToken, "# none"},
		"expected a list":            {oneToken, "token: 0123456789-secret"},
		"not valid YAML":             {"token: ", "token: '"},
		"has no `selector`":          {"selector:", "#"},
		":4:3: selector: write":      {"team=payments,tier!=test", `""`},
		"no list can narrow":         {"team=payments,tier!=test", `"*"`},
		"role: write read or admin":  {"admin", "owner"},
		"at least 16":                {"0123456789", ""},
		"unknown key":                {"token: 0123456789-secret", "0123456789-secret: x"},
		"this name or this secret":   {"0123456789", "released-read"},
		"a new token starts with":    {"  role", "  name: second\n  role"},
		"streams: write a list":      {"[ORDERS, PAY_*]", "ORDERS"},
		":6:3: subjects: write a li": {"orders.>", "orders.>.x"},
	} {
		_, err := tokensIn(t, strings.Replace(oneToken, change[0], change[1], 1))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "-secret") {
			t.Errorf("with %q got %v, want %q", change[1], err, want)
		}
	}
}
