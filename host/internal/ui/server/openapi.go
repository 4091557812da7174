package server

import (
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/wasmark/wasmark/host/internal/ui/api"
)

func openAPIConfig(version string) huma.Config {
	config := huma.DefaultConfig("Wasmark", version)
	// The docs page is off because it loads scripts from a CDN. The hooks are off because they add a link to each reply.
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "/v1/openapi", "", "", nil
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}, {}}
	return config
}

// Generated clients name their types after the schemas, so a released schema name must not change.
// This table gives the names that are not simply the Go type's.
var schemaNames = map[reflect.Type]string{
	reflect.TypeFor[api.Counts]():       "EngineCounts",
	reflect.TypeFor[api.EventTime]():    "EngineExplanation",
	reflect.TypeFor[api.Partition]():    "EnginePartition",
	reflect.TypeFor[api.DueWindow]():    "EngineDueWindow",
	reflect.TypeFor[api.OpenWindow]():   "EngineOpenWindow",
	reflect.TypeFor[api.FailedWindow](): "EngineFailedWindow",
	reflect.TypeFor[api.Backlog]():      "FleetBacklog",
	reflect.TypeFor[api.Sample]():       "RunnerSample",
	reflect.TypeFor[api.Redrive]():      "RunnerRedrive",
	reflect.TypeFor[api.Declared]():     "CatalogDeclared",
}

func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if name, ok := schemaNames[t]; ok {
		return name
	}
	return huma.DefaultSchemaNamer(t, hint)
}
