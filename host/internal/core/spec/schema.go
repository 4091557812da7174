package spec

import _ "embed"

// Schema is a JSON Schema of a pipeline file, for editors. It knows each key and
// the form of its value. Only [Parse] knows the rules that tie values together.
//
//go:embed schema.json
var Schema string
