package server

import (
	"context"
	"encoding/json"

	"github.com/wasmark/wasmark/host/internal/core/spec"
	"github.com/wasmark/wasmark/host/internal/ui/api"
	"github.com/wasmark/wasmark/host/internal/ui/console"
)

// addRoutes lists every route. Those added with [operation] appear in the OpenAPI document, and those added to mux do not.
func (r *router) addRoutes() {
	// Pipelines.
	operation(r, "GET /v1/pipelines", "list-pipelines", "List the pipelines", r.list)
	operation(r, "POST /v1/pipelines", "apply-many", "Apply several pipelines, none of which reads another", r.applyMany)
	operation(r, "GET /v1/pipelines/{name}", "get-status", "Say how a pipeline is doing, and why its next window is still open", r.status)
	operation(r, "PUT /v1/pipelines/{name}", "apply", "Create or change a pipeline, or see what that would do", r.apply)
	operation(r, "POST /v1/pipelines/{name}/pause", "pause", "Have a pipeline take a checkpoint and read no further", r.pause)
	operation(r, "POST /v1/pipelines/{name}/resume", "resume", "Start a paused or stopped pipeline", r.resume)
	operation(r, "POST /v1/pipelines/{name}/redrive", "redrive", "Send a pipeline's rejected records through it again", r.redrive)
	operation(r, "DELETE /v1/pipelines/{name}", "delete-pipeline", "Remove a pipeline and its state", r.delete)
	operation(r, "GET /v1/pipelines/{name}/revisions", "list-revisions", "Return a pipeline's spec, and the earlier ones that are kept",
		r.history)
	operation(r, "POST /v1/pipelines/{name}/rollback", "rollback", "Apply an earlier revision again", r.rollback)
	operation(r, "GET /v1/pipelines/{name}/key", "get-key", "Return a key's open windows and its newest result", r.key)
	operation(r, "GET /v1/pipelines/{name}/logs", "get-logs", "Return what a pipeline's plugin has printed", r.logs)
	linesOperation[api.ComparisonLine](r, "POST /v1/pipelines/{name}/compare", "compare",
		"Run another version of a pipeline over its stored input, and say which results differ", r.compare)
	operation(r, "POST /v1/pipelines/{name}/recompute", "recompute", "Compute a pipeline's old windows again", r.recompute)
	operation(r, "GET /v1/pipelines/{name}/recompute", "get-recompute", "Say how far the latest recompute has come", r.latestRecompute)
	operation(r, "POST /v1/doctor", "doctor", "Find the permissions and stream changes that pipelines need; change nothing", r.doctor)
	operation(r, "GET /v1/schema", "get-schema", "Return the JSON Schema of a pipeline file", pipelineSchema)

	// Plugins.
	operation(r, "GET /v1/plugins", "list-plugins", "List the plugins", r.plugins)
	operation(r, "PUT /v1/plugins/{ref}", "push-plugin", "Check a module, and store it as NAME@VERSION", r.push, r.refuseEmptyModule)
	operation(r, "GET /v1/plugins/{ref}", "inspect-plugin", "Say what a plugin is and offers", r.inspect)
	operation(r, "GET /v1/plugins/{ref}/module", "get-module", "Return a plugin's module", r.module)
	operation(r, "DELETE /v1/plugins/{ref}", "delete-plugin", "Remove a plugin that is not in use", r.deletePlugin)

	// Messages.
	operation(r, "POST /v1/messages", "publish", "Store messages in JetStream, in order", r.publish, r.takeFrames)
	operation(r, "GET /v1/fields", "list-fields", "Name the fields that pipelines read on a subject", r.fields)
	linesOperation[api.TailLine](r, "GET /v1/messages", "tail", "Follow a pipeline's outputs, a stream or a subject", r.tail)

	// Backups.
	r.backupOperations()

	// Lineage.
	operation(r, "GET /v1/lineage", "select-lineage", "Return the part of the lineage graph that the selectors pick", r.selectLineage)
	operation(r, "GET /v1/lineage/search", "search-lineage", "Find nodes by name, subject, owner or label", r.searchLineage)
	operation(r, "GET /v1/lineage/graph", "draw-lineage", "Return what is upstream and downstream of a node, capped", r.drawLineage)
	operation(r, "GET /v1/lineage/node", "get-node", "Say how a node is made, and who depends on it", r.nodeDetail)
	operation(r, "GET /v1/lineage/edge", "get-edge", "Say how an edge is made, and who depends on it", r.edgeDetail)
	operation(r, "POST /v1/lineage/affected", "list-affected", "List what is downstream of some nodes, with its owners", r.affected)
	operation(r, "PUT /v1/lineage/systems", "declare-systems", "Declare outside systems, or see what that would do", r.declare)
	operation(r, "DELETE /v1/lineage/node", "forget-node", "Remove an outside system, an OpenLineage job or a dbt project", r.forget)
	operation(r, "POST /v1/lineage/figures", "send-figures", "Store an outside system's throughput and latency", r.measure)

	// These routes take the formats of dbt and OpenLineage, most of whose fields we ignore.
	r.mux.HandleFunc("PUT /v1/lineage/dbt", rawRoute(r.importManifest))
	r.mux.HandleFunc("POST /api/v1/lineage", rawRoute(r.receiveEvent))
	r.mux.HandleFunc("POST /api/v1/lineage/batch", rawRoute(r.receiveBatch))

	// The console's routes change with the console, so they are not documented.
	r.mux.HandleFunc("GET /{$}", console.Serve)
	r.mux.HandleFunc("GET "+console.Prefix, console.Serve)
	r.mux.HandleFunc("GET "+console.Prefix+"session", r.whoAmI)
	r.mux.HandleFunc("GET /v1/console/fleet", r.overviewPage)
	r.mux.HandleFunc("GET /v1/console/pipelines/{name}/{output}", r.outputs)
	r.mux.HandleFunc("GET /v1/console/pipelines/{name}/key", r.keyPage)

	// Monitoring.
	r.mux.HandleFunc("GET /healthz", alive)
	r.mux.HandleFunc("GET /readyz", r.ready)
	if r.Metrics != nil {
		r.mux.HandleFunc("GET /metrics", r.metrics)
	}
}

func pipelineSchema(context.Context, *struct{}) (*json.RawMessage, error) {
	return new(json.RawMessage(spec.Schema)), nil
}
