package records

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/humanize"
	"github.com/wasmark/wasmark/host/internal/core/limit"
	"github.com/wasmark/wasmark/host/internal/core/table"
	"github.com/wasmark/wasmark/sdk/field"
)

// ReadTable reads a file of rows, and returns them in the stored form of a [table.File]. key names the field that has each row's
// key. If it is empty, the first row decides: see [keyOfFirstRow].
func ReadTable(src io.Reader, name, key string, note func(string)) (stored []byte, err error) {
	listed := []abi.Field{}
	if key != "" {
		listed = append(listed, abi.Field{Uses: abi.UseText, Name: []byte(key)})
	}
	r, err := NewReader(src, Options{Name: name, Fields: FieldsOf(Plugin{Listed: listed}, nil), Note: note})
	if err != nil {
		return nil, err
	}
	rows := rowReader{keyName: key}
	for {
		record, err := r.Next()
		switch {
		case errors.Is(err, io.EOF) && stored == nil:
			return nil, errors.New("it has no rows")
		case errors.Is(err, io.EOF):
			return stored, nil
		case err != nil:
			return nil, err
		}
		stored, err = rows.append(stored, record)
		if err != nil {
			return nil, fmt.Errorf("row %d: %w", record.Position, err)
		}
		if len(stored) > limit.TableBytes {
			return nil, fmt.Errorf("its rows take more than %s, the limit", humanize.Bytes(limit.TableBytes))
		}
	}
}

type rowReader struct {
	json       field.Reader
	keyName    string
	key, value *field.Value // value is nil if the whole record is the row
}

func (r *rowReader) append(stored []byte, record *Record) ([]byte, error) {
	if record.Fault != "" {
		return nil, errors.New(record.Fault)
	}
	if r.key == nil {
		r.chooseFields(record.Payload)
	}
	if err := r.json.Read(record.Payload); err != nil {
		return nil, err
	}
	key, err := r.key.Text()
	row := record.Payload
	if r.value != nil {
		row = r.value.JSON()
	}
	switch {
	case err != nil:
		return nil, err
	case len(key) > limit.RowKeyBytes:
		return nil, fmt.Errorf("its key has %d bytes, and the limit is %d", len(key), limit.RowKeyBytes)
	case len(row) > limit.RowBytes:
		return nil, fmt.Errorf("it has %d bytes, and the limit is %s", len(row), humanize.Bytes(limit.RowBytes))
	}
	return table.AppendRow(stored, key, row), nil
}

func (r *rowReader) chooseFields(first []byte) {
	if r.keyName == "" {
		var pairs bool
		r.keyName, pairs = keyOfFirstRow(first)
		if pairs {
			r.value = r.json.Field("value")
		}
	}
	r.key = r.json.Field(r.keyName)
}

// keyOfFirstRow returns the field called key if there is one, and otherwise the first field. It also reports whether the rows are
// pairs of a key and an object called value, as a bucket's would be written out.
func keyOfFirstRow(row []byte) (name string, pairs bool) {
	var names []string
	if object, err := field.Parse(row); err == nil {
		for member := range object.All() {
			names = append(names, member.Name())
			pairs = pairs || member.Name() == "value" && member.Kind() == field.Object
		}
	}
	if len(names) == 0 || slices.Contains(names, "key") {
		return "key", pairs && len(names) == 2
	}
	return names[0], false
}
