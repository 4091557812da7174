package server

import (
	"reflect"
	"testing"
	"time"
)

// wantSameByName checks that each field under out has the value of the field of the same name under in.
func wantSameByName(t *testing.T, path string, in, out reflect.Value) {
	t.Helper()
	in, out = reflect.Indirect(in), reflect.Indirect(out)
	switch {
	case !in.IsValid() || !out.IsValid() || out.IsZero():
		t.Errorf("%s is not copied", path)
	case out.Kind() == reflect.Slice:
		wantSameByName(t, path, in.Index(0), out.Index(0))
	case out.Kind() == reflect.Struct && out.Type() != reflect.TypeFor[time.Time]():
		for _, field := range reflect.VisibleFields(out.Type()) {
			if !field.Anonymous {
				wantSameByName(t, path+"."+field.Name, in.FieldByName(field.Name), out.FieldByIndex(field.Index))
			}
		}
	case !reflect.DeepEqual(in.Convert(out.Type()).Interface(), out.Interface()):
		t.Errorf("%s is %v, want %v", path, out, in)
	}
}

func wantCopiedByName[In, Out any](t *testing.T, convert func(*In) *Out) {
	t.Helper()
	in := new(In)
	fill(reflect.ValueOf(in).Elem(), new(int64))
	wantSameByName(t, reflect.TypeFor[Out]().Name(), reflect.ValueOf(in), reflect.ValueOf(convert(in)))
}

func TestEveryFieldOfLineageAndDoctorIsCopied(t *testing.T) {
	wantCopiedByName(t, viewOf)
	wantCopiedByName(t, foundOf)
	wantCopiedByName(t, detailOf)
	wantCopiedByName(t, DoctorReportOf)
}
