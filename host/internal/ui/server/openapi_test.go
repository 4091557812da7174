package server

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/host/internal/lineage/graph"
	"github.com/wasmark/wasmark/host/internal/ui/api"
)

// A schema is named after its Go type, so renaming a type could rename it. Add new names here, and never change one.
const releasedSchemas = `
Accepted Application Applications Applied AppliedList AppliedOrRefused CatalogDeclared Comparison ComparisonLine ConfigWarning
Declaration DeclaredList Difference Differences DoctorFinding DoctorReport EngineCounts EngineDueWindow EngineExplanation
EngineFailedWindow EngineOpenWindow EnginePartition ErrorDetail ErrorModel Examination Fields FleetBacklog History Inspection Key
KeyWatermark KeyWindow LargestAccumulator LineageAffected LineageDetail LineageFound LineageHit LineageImpact LineageLiveEdge
LineageLiveNode LineageMore LineageOwner LineageUse LineageView LogEntry Logs Measurement Message Module NamedSpec Nodes Pipeline
PipelineList Plugin PluginList Publication Published Recompute Restored Revision Rollback RunnerRedrive RunnerSample Sentence
Shard Span Status Stored Table TailLine Trial`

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

// innerTypes returns the types within t that belong to the host's lower layers.
func innerTypes(t reflect.Type, seen map[reflect.Type]bool) (found []string) {
	if seen[t] {
		return nil
	}
	seen[t] = true
	if _, pkg, ok := strings.Cut(t.PkgPath(), "/host/internal/"); ok && pkg != "ui/api" && pkg != "ui/server" {
		return []string{t.String()}
	}
	switch t.Kind() {
	case reflect.Map:
		return append(innerTypes(t.Key(), seen), innerTypes(t.Elem(), seen)...)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return innerTypes(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() || field.Anonymous {
				found = append(found, innerTypes(field.Type, seen)...)
			}
		}
	}
	return found
}

// If a route used a type of a lower layer, then renaming one of that type's fields would change the API.
func TestNoRouteUsesAnInnerType(t *testing.T) {
	r := &router{mux: http.NewServeMux()}
	r.api = humago.New(r.mux, openAPIConfig(""))
	r.addRoutes()
	// These are the replies of the routes that the OpenAPI document leaves out.
	bodies := []reflect.Type{
		reflect.TypeFor[api.Project](), reflect.TypeFor[batchReport](), reflect.TypeFor[overviewPage](), reflect.TypeFor[outputPage](),
		reflect.TypeFor[keyPage](),
	}
	schemas := r.api.OpenAPI().Components.Schemas
	for name := range schemas.Map() {
		bodies = append(bodies, schemas.TypeFromRef("#/components/schemas/"+name))
	}
	for _, body := range bodies {
		if inner := innerTypes(body, map[reflect.Type]bool{}); len(inner) > 0 {
			t.Errorf("%s uses %s: copy the values into a type of package api", body, inner)
		}
	}
	leaky := reflect.TypeFor[struct{ Views map[string][]*graph.View }]()
	if inner := innerTypes(leaky, map[reflect.Type]bool{}); !slices.Equal(inner, []string{"graph.View"}) {
		t.Errorf("in %s the check finds %q", leaky, inner)
	}
}
