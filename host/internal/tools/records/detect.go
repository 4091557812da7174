package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// wholePayload is the field by which a plugin says that it takes an array as one record.
const wholePayload = "."

// detect tells a file's format from its content. It uses the file's extension only if the content does not decide.
func detect(in *lines, opts Options) (Format, error) {
	ext := filepath.Ext(strings.TrimSuffix(strings.ToLower(opts.Name), ".gz"))
	namedCSV := ext == ".csv" || ext == ".tsv"
	namedJSON := ext == ".ndjson" || ext == ".jsonl" || ext == ".json"

	start, err := in.start()
	switch {
	case errors.Is(err, io.EOF):
		return NDJSON, nil
	case err != nil:
		return "", err
	}
	takesArrays := slices.Contains(opts.Fields.Possible, wholePayload)
	array := start == '[' && !startsWithArrayRecord(in, takesArrays)
	if array && !namedCSV {
		return JSON, nil
	}
	broken := false // the first line starts an object, and does not end it
	for i, line := range in.ahead(limit.HeaderSearchLines) {
		text := bytes.TrimSpace(line.text)
		switch {
		case !array && isCapture(text):
			return Capture, nil
		case i == 0 && bytes.IndexByte(text, 0) >= 0 && !namedJSON:
			return "", errNotText
		case text[0] == '{' && (i > 0 || json.Valid(text)):
			if array {
				return JSON, nil
			}
			return NDJSON, nil
		case text[0] == '{' || bytes.HasPrefix(text, []byte("[{")):
			broken = true
			if array || text[0] == '{' && objectSpansLines(in, line) {
				return JSON, nil
			}
		case opts.Fields.parseHeader(in, line, separators).complete:
			return CSV, nil
		}
	}
	if namedJSON || (broken || start == '[') && !namedCSV {
		return NDJSON, nil
	}
	return CSV, nil
}

// startsWithArrayRecord reports whether a file that starts with a bracket is a file of lines whose first record is an
// array. Several arrays of objects in a row are pages of records instead, unless the plugin takes arrays.
func startsWithArrayRecord(in *lines, takesArrays bool) bool {
	var page bool
	for i, line := range in.ahead(2) {
		text := bytes.TrimSpace(line.text)
		if i == 1 {
			return takesArrays || !page || text[0] == '{'
		}
		if _, closed := new(valueScanner).scan(text); !closed || line.long {
			return false
		}
		inside := bytes.TrimSpace(text[1:])
		page = bytes.HasPrefix(inside, []byte("{")) || bytes.HasPrefix(inside, []byte("]"))
	}
	return false
}

// objectSpansLines reports whether the object that starts on the first line, and does not end there, goes on below.
// Otherwise that line is a broken record of NDJSON, and the two whole records that follow it are a syntax error.
func objectSpansLines(in *lines, first line) bool {
	start := first.start + bytes.IndexByte(in.buf[in.pos+first.start:], '{')
	ahead := &io.LimitedReader{R: &lookahead{in, start}, N: limit.RecordBytes}
	err := json.NewDecoder(ahead).Decode(new(json.RawMessage))
	if err == nil {
		return true
	}
	if errors.Is(err, io.ErrUnexpectedEOF) && ahead.N == 0 {
		return !first.long
	}
	// The object is broken or cut short. No line of NDJSON starts or ends as those inside an object do.
	for i, line := range in.ahead(3) {
		text := bytes.TrimSpace(line.text)
		if i > 0 && strings.IndexByte(`"}],`, text[0]) >= 0 || i == 1 && bytes.HasSuffix(text, []byte("},")) {
			return true
		}
	}
	return false
}
