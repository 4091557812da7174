package server

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/wasmark/wasmark/host/internal/ui/console"
)

// inConsole reports whether a path belongs to the console's page. Such a path needs no token, because the page is what asks the
// user for one.
func inConsole(path string) bool { return path == "/" || strings.HasPrefix(path, console.Prefix) }

// whoAmI tells the console which role its token has, and whether the host can reach JetStream.
func (r *router) whoAmI(w http.ResponseWriter, req *http.Request) {
	answer := map[string]any{"role": "stranger", "ready": r.reachesJetStream()}
	switch req.Context().Value(roleKey{}) {
	case adminRole:
		answer["role"], answer["version"] = "admin", r.Version
	case readerRole:
		answer["role"], answer["version"] = "reader", r.Version
	}
	writeJSON(w, answer)
}

func writeJSON(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // this fails only if the client has disconnected
}
