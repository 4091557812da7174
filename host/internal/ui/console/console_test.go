package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func get(path, etag string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	r.Header.Set("If-None-Match", etag)
	Serve(w, r)
	return w
}

func TestEveryFileHasItsTypeAndThePolicy(t *testing.T) {
	paths := []string{"/"}
	err := fs.WalkDir(files, "static", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			paths = append(paths, Prefix+strings.TrimPrefix(name, "static/"))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		w := get(path, "")
		if h := w.Header(); w.Code != http.StatusOK || h.Get("Content-Type") == "" || h.Get("Content-Security-Policy") != policy {
			t.Errorf("%s: %d %v", path, w.Code, h)
		}
		if again := get(path, w.Header().Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s is sent again to a browser that has it: %d", path, again.Code)
		}
	}
}

func TestOnlyFilesAreServed(t *testing.T) {
	for _, name := range []string{"", "js", "js/", "missing.js", "../console.go"} {
		if w := get(Prefix+name, ""); w.Code != http.StatusNotFound {
			t.Errorf("%q: %d", name, w.Code)
		}
	}
}
