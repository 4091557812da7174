package server

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A schema is named after its Go type, so renaming a type could rename it. Add new names here, and never change one.
const releasedSchemas = `
Accepted Application Applied CatalogDeclared ConfigWarning Declaration DeclaredList DoctorFinding DoctorReport EngineCounts
EngineDueWindow EngineExplanation EngineFailedWindow EngineOpenWindow EnginePartition ErrorDetail ErrorModel Examination
Fields FleetBacklog History Inspection LineageAffected LineageDetail LineageFound LineageHit LineageImpact
LineageLiveEdge LineageLiveNode LineageMore LineageOwner LineageUse LineageView Measurement Message Module Nodes
Pipeline PipelineList Plugin PluginList Publication Published Revision Rollback RunnerRedrive RunnerSample Sentence
Shard Status Stored TailLine`

func TestSchemaNamesStayAsReleased(t *testing.T) {
	var s Server
	s.Attach(Backend{})
	reply := httptest.NewRecorder()
	s.route(reply, httptest.NewRequest(http.MethodGet, "/v1/openapi.json", nil))
	var document struct {
		Components struct{ Schemas map[string]any }
	}
	if err := json.Unmarshal(reply.Body.Bytes(), &document); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(strings.Fields(releasedSchemas), slices.Sorted(maps.Keys(document.Components.Schemas))); diff != "" {
		t.Errorf("schemas (-released +served):\n%s", diff)
	}
}
