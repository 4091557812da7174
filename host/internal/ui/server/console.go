package server

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/wasmark/wasmark/host/internal/ui/console"
)

// inConsole reports whether a path needs no token, since it is part of the page that asks for one.
func inConsole(path string) bool { return path == "/" || strings.HasPrefix(path, console.Prefix) }

// whoAmI tells the console what its token is good for, and whether the host's answers can be current.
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
	_ = json.NewEncoder(w).Encode(body) // the caller has gone
}
