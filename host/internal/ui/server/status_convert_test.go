package server

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"
)

// fill gives every exported field under v a value of its own, so that a field copied to the wrong place shows.
func fill(v reflect.Value, next *int64) {
	*next++
	switch {
	case !v.CanSet():
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(*next, 0).UTC()))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), next)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), next)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), next)
	case v.Kind() == reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"key": time.Duration(*next).String()}))
	case v.Kind() == reflect.String:
		v.SetString(time.Duration(*next).String())
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(*next)
	case v.CanFloat():
		v.SetFloat(float64(*next))
	case v.CanUint():
		v.SetUint(uint64(*next))
	}
}

// wantAllCopied relies on the internal types using the same JSON names as the API for the fields that they share.
func wantAllCopied[In, Out any](t *testing.T, convert func(*In) Out) {
	t.Helper()
	var in In
	fill(reflect.ValueOf(&in).Elem(), new(int64))
	var want Out
	if err := json.Unmarshal(must(json.Marshal(in)), &want); err != nil {
		t.Fatal(err)
	}
	if got := convert(&in); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %s\nwant %s", must(json.Marshal(got)), must(json.Marshal(want)))
	}
}

func TestEveryFieldOfAStatusIsCopied(t *testing.T) {
	wantAllCopied(t, eventTimeOf)
	wantAllCopied(t, countsOf)
	wantAllCopied(t, backlogOf)
	wantAllCopied(t, sampleOf)
	wantAllCopied(t, redriveOf)
}
