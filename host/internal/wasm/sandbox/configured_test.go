package sandbox

import (
	"bytes"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

func listedField(name string, uses abi.Use) []byte {
	return (&abi.Field{Uses: uses, Name: []byte(name)}).Append(nil)
}

func TestListedFields(t *testing.T) {
	twice := append(listedField("a", abi.UseKey), listedField("a", abi.UseText)...)
	for name, c := range map[string]struct {
		abi.Configured
		want []abi.Field
	}{
		"no list":       {abi.Configured{Fields: twice}, nil},
		"an empty list": {abi.Configured{ListsFields: true}, []abi.Field{}},
		"a name twice": {
			abi.Configured{ListsFields: true, Fields: twice}, []abi.Field{{Uses: abi.UseKey | abi.UseText, Name: []byte("a")}},
		},
	} {
		d, err := newDescription(&c.Configured)
		if err != nil {
			t.Fatal(name, err)
		}
		if diff := cmp.Diff(c.want, d.Fields()); diff != "" {
			t.Error(name, diff)
		}
	}
}

func TestBadListsAreRefused(t *testing.T) {
	most := bytes.Repeat(listedField("a", 0), limit.PluginFields)
	if _, err := newDescription(&abi.Configured{ListsFields: true, Fields: most}); err != nil {
		t.Error("at the limit:", err)
	}
	for _, c := range []struct {
		fields, warnings []byte
		want             string
	}{
		{append(most, listedField("a", 0)...), nil, "the limit"},
		{listedField(strings.Repeat("a", limit.PluginFieldBytes), 0), nil, "the limit"},
		{most[:len(most)-1], nil, "fields is malformed"},
		{frames("ab"), nil, "fields is malformed"},
		{nil, []byte{9}, "warnings is malformed"},
		{nil, frames("ab"), "warnings is malformed"},
	} {
		_, err := newDescription(&abi.Configured{ListsFields: true, Fields: c.fields, Warnings: c.warnings})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestWarningsAreBoundedAndPrintable(t *testing.T) {
	w := abi.Warning{Message: []byte("a\n\x1b" + strings.Repeat("b", limit.ReasonBytes)), Pointer: []byte("/k")}
	d, err := newDescription(&abi.Configured{Warnings: bytes.Repeat(w.Append(nil), limit.PluginNotes+3)})
	if err != nil {
		t.Fatal(err)
	}
	got := d.Warnings()
	if len(got) != limit.PluginNotes+1 || got[limit.PluginNotes].Message != "and 3 more" ||
		got[0].Pointer != "/k" || len(got[0].Message) > limit.ReasonBytes || !strings.HasPrefix(got[0].Message, "a \ufffdb") {
		t.Errorf("got %.40q", got)
	}
}
