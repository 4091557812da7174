package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/wasmark/wasmark/host/internal/control/backup"
	"github.com/wasmark/wasmark/host/internal/control/refusal"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// backupOperations registers the routes whose bodies are too large to hold in memory, as huma would.
func (r *router) backupOperations() {
	archive := map[string]*huma.MediaType{api.BackupType: {Schema: &huma.Schema{Type: "string", Format: "binary"}}}
	take := newOperation("GET "+api.BackupPath, "backup", "Copy all that the hosts store, while they run")
	take.Responses = map[string]*huma.Response{"200": {Description: "The backup", Content: archive}}
	r.api.OpenAPI().AddOperation(&take)
	r.mux.HandleFunc("GET "+api.BackupPath, r.backup)

	restore := newOperation("POST "+api.BackupPath, "restore", "Add what a backup holds, and overwrite nothing")
	restore.RequestBody = &huma.RequestBody{Required: true, Content: archive}
	restore.Responses = map[string]*huma.Response{
		"200": {Description: "OK", Content: map[string]*huma.MediaType{"application/json": {Schema: schemaOf[api.Restored](r)}}},
	}
	r.api.OpenAPI().AddOperation(&restore)
	r.mux.HandleFunc("POST "+api.BackupPath, func(w http.ResponseWriter, req *http.Request) {
		restored, err := r.restore(req.Context(), stallLimited{w, req})
		writeReply(w, restored, err)
	})
}

// stallLimited reads a request and writes its reply. It fails if the client stalls.
type stallLimited struct {
	w   http.ResponseWriter
	req *http.Request
}

func (s stallLimited) Read(p []byte) (int, error) {
	// A deadline that stayed would also end the request's context. Setting one fails only on a closed connection.
	connection := http.NewResponseController(s.w)
	_ = connection.SetReadDeadline(time.Now().Add(limit.BackupStall))
	defer func() { _ = connection.SetReadDeadline(time.Time{}) }()
	return s.req.Body.Read(p)
}

func (s stallLimited) Write(p []byte) (int, error) {
	_ = http.NewResponseController(s.w).SetWriteDeadline(time.Now().Add(limit.BackupStall)) // likewise
	return s.w.Write(p)
}

func (r *router) backup(w http.ResponseWriter, req *http.Request) {
	if !isAdmin(req.Context()) {
		writeProblem(w, http.StatusForbidden, "a backup holds every plugin's config: use the admin token")
		return
	}
	ctx, cancel := untilClose(req.Context())
	defer cancel()
	w.Header().Set("Content-Type", api.BackupType)
	w.Header().Set("Trailer", api.ErrorTrailer)
	w.(http.Flusher).Flush()
	if err := backup.Write(ctx, r.Host, stallLimited{w, req}); err != nil {
		w.Header().Set(api.ErrorTrailer, err.Error())
		r.log(ctx).Warn("backup failed", "cause", err)
		return
	}
	r.log(ctx).Info("backup taken")
}

func (r *router) restore(ctx context.Context, body io.Reader) (*api.Restored, error) {
	if !r.restoring.TryLock() {
		return nil, refusal.Errorf("this host is restoring a backup already")
	}
	defer r.restoring.Unlock()
	file, err := os.CreateTemp("", "wasmark-restore-")
	if err != nil {
		return nil, fmt.Errorf("keep the backup in a temporary file: %w; TMPDIR names the folder", err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	size, err := io.Copy(file, body)
	if err != nil {
		return nil, fmt.Errorf("receive the backup: %w", err)
	}
	archive, err := backup.Open(file, size)
	if err != nil {
		return nil, unprocessable(err)
	}
	done, err := archive.Restore(ctx, r.Host)
	if err != nil {
		return nil, err
	}
	r.log(ctx).Info("backup restored", "taken", archive.Index.Taken, "pipelines", len(done.Pipelines))
	out := &api.Restored{Taken: archive.Index.Taken, Pipelines: []api.Applied{}, Present: done.Present, LineageKept: done.LineageKept}
	for _, d := range done.Pipelines {
		out.Pipelines = append(out.Pipelines, api.Applied{
			Name: d.Name, Outcome: api.Created, Revision: d.Revision, Generation: d.Generation, Paused: d.Paused,
		})
	}
	return out, nil
}
