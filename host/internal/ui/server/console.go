package server

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/access"
	"github.com/wasmark/wasmark/host/internal/ui/console"
)

// inConsole reports whether a path belongs to the console's page. Such a path needs no token, because the page is what asks the
// user for one.
func inConsole(path string) bool { return path == "/" || strings.HasPrefix(path, console.Prefix) }

// whoAmI tells the console which role its token has, and whether the host can reach JetStream.
func (r *router) whoAmI(w http.ResponseWriter, req *http.Request) {
	answer := map[string]any{"role": "stranger", "ready": r.reachesJetStream()}
	if caller := access.Of(req.Context()); caller != stranger {
		answer["role"], answer["version"] = "reader", r.Version
		if caller.Admin {
			answer["role"] = "admin"
		}
	}
	writeJSON(w, answer)
}

// writeReply writes the body of a route that is not documented, or else the error.
func writeReply(w http.ResponseWriter, body any, err error) {
	if err != nil {
		p := problem(err)
		writeProblem(w, p.Status, p.Detail)
		return
	}
	writeJSON(w, body)
}

func writeJSON(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // this fails only if the client has disconnected
}
