package sdk

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// readConfig fills in config, and returns its text with sorted keys and no spaces.
func readConfig(text []byte, config any) (canonical []byte, err error) {
	if len(text) == 0 || string(text) == "null" {
		text = []byte("{}")
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	if err := checkKeys(tree, reflect.TypeOf(config), ""); err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, config)
	if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && bad.Field != "" {
		path, pointer := locate(tree, bad.Field)
		return nil, &ConfigError{
			Pointer: pointer,
			Message: fmt.Sprintf("%s cannot take this %s: write a value of type %s", path, bad.Value, bad.Type),
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	return json.Marshal(tree)
}

// locate takes the dotted path of an error from encoding/json, and returns it with the config's own keys and as a
// JSON Pointer. The pointer stops at a list or a map, because the path does not say which entry is meant.
func locate(tree any, dotted string) (path, pointer string) {
	names := strings.Split(dotted, ".")
	for i, name := range names {
		object, _ := tree.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(object)) {
			if strings.EqualFold(key, name) {
				names[i], pointer, tree = key, pointer+"/"+pointerEscapes.Replace(key), object[key]
				break
			}
		}
	}
	return strings.Join(names, "."), pointer
}

// checkKeys refuses keys that t has no place for. Unlike DisallowUnknownFields, it can say where.
func checkKeys(value any, t reflect.Type, pointer string) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil
	}
	if list, ok := value.([]any); ok && (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) {
		for i, element := range list {
			if err := checkKeys(element, t.Elem(), pointer+"/"+strconv.Itoa(i)); err != nil {
				return err
			}
		}
	}
	object, _ := value.(map[string]any)
	if t.Kind() != reflect.Struct && t.Kind() != reflect.Map {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		place := pointer + "/" + pointerEscapes.Replace(key)
		member, err := memberType(t, key)
		if err != nil {
			return &ConfigError{Pointer: place, Message: err.Error()}
		}
		if err := checkKeys(object[key], member, place); err != nil {
			return err
		}
	}
	return nil
}

func memberType(t reflect.Type, key string) (reflect.Type, error) {
	if t.Kind() == reflect.Map {
		return t.Elem(), nil
	}
	var known []string
	for _, f := range jsonFields(t, nil) {
		if strings.EqualFold(f.Name, key) {
			return f.Type, nil
		}
		known = append(known, f.Name)
	}
	if len(known) == 0 {
		return nil, fmt.Errorf("unknown key %q: the plugin takes none here, so remove it", key)
	}
	return nil, fmt.Errorf("unknown key %q: use %s", key, strings.Join(known, ", "))
}

// jsonFields returns the fields that encoding/json fills in, under their keys, the outermost first.
func jsonFields(t reflect.Type, within []reflect.Type) []reflect.StructField {
	var own, embedded []reflect.StructField
	for i := range t.NumField() {
		f := t.Field(i)
		tag := f.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case tag == "-" || f.Anonymous && slices.Contains(within, inner):
		case f.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			embedded = append(embedded, jsonFields(inner, append(within, t))...)
		case f.IsExported():
			f.Name = cmp.Or(name, strings.ToLower(f.Name))
			own = append(own, f)
		}
	}
	return append(own, embedded...)
}

func hash(text []byte) string {
	h := fnv.New64a()
	h.Write(text)
	return strconv.FormatUint(h.Sum64(), 16)
}
