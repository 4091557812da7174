package records

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// refused lists the first bytes of formats that users often try, but that cannot be read.
var refused = []struct{ magic, message string }{
	{"PK\x03\x04", "this is an Excel workbook or another zip archive; save the sheet as CSV, or unpack the archive"},
	{"\xd0\xcf\x11\xe0", "this is an Excel 97-2003 workbook; save the sheet as CSV"},
	{"PAR1", "this is a Parquet file; export it as CSV or NDJSON"},
	{"\x28\xb5\x2f\xfd", "this file is compressed with zstd; pipe it in: zstd -dc FILE | wasmark replay PIPELINE -"},
	{"\xfd7zX", "this file is compressed with xz; pipe it in: xz -dc FILE | wasmark replay PIPELINE -"},
	{"BZh9", "this file is compressed with bzip2; pipe it in: bzip2 -dc FILE | wasmark replay PIPELINE -"},
}

// decode unpacks gzip, and converts UTF-16 with a byte-order mark to UTF-8. All other
// bytes pass untouched, even invalid UTF-8, because payloads must stay as they are.
func decode(src io.Reader) (io.Reader, error) {
	src, start, err := peek(src)
	if err == nil && bytes.HasPrefix(start, []byte("\x1f\x8b")) {
		src, err = gzip.NewReader(src)
		if err == nil {
			src, start, err = peek(gzipErrors{src})
		}
	}
	if err != nil {
		return nil, err
	}
	for _, kind := range refused {
		if string(start) == kind.magic {
			return nil, errors.New(kind.message)
		}
	}
	text, start, err := peek(transform.NewReader(src, unicode.BOMOverride(transform.Nop)))
	if err == nil && bytes.Count(start, []byte{0}) > 1 {
		err = errNotText
	}
	return text, err
}

var errNotText = errors.New("the file is binary, UTF-32, or UTF-16 with no byte-order mark; save it as CSV or NDJSON in UTF-8")

// readBytes is the size of a read from the file. The text decoder by itself would ask for only 4 KiB at a time.
const readBytes = 64 << 10

// peek returns the first four bytes, or as many as there are, and a reader that still has them.
func peek(src io.Reader) (io.Reader, []byte, error) {
	buffered := bufio.NewReaderSize(src, readBytes)
	start, err := buffered.Peek(4)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buffered, start, err
}

type gzipErrors struct{ io.Reader }

func (g gzipErrors) Read(p []byte) (int, error) {
	n, err := g.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("unpack gzip, which may be damaged or cut short: %w", err)
	}
	return n, err
}
