package field

import (
	"bytes"
	"errors"
	"strconv"
	"unicode/utf8"
)

// otherFormats are the first bytes of what people send in place of JSON in UTF-8.
var otherFormats = []struct{ start, cause string }{
	{"\xef\xbb\xbf", "it starts with a byte-order mark: send UTF-8 without one"},
	{"\xff\xfe", utf16Cause},
	{"\xfe\xff", utf16Cause},
	{"\x1f\x8b", "it is compressed with gzip" + uncompress},
	{"\x78\x01", "it is compressed with zlib" + uncompress},
	{"\x78\x9c", "it is compressed with zlib" + uncompress},
	{"\x78\xda", "it is compressed with zlib" + uncompress},
	{"\x28\xb5\x2f\xfd", "it is compressed with zstd" + uncompress},
	{"\x04\x22\x4d\x18", "it is compressed with LZ4" + uncompress},
	{"\xff\x06\x00\x00", "it is compressed with Snappy or S2" + uncompress},
	{"PK\x03\x04", "it is a zip archive" + uncompress},
	{"H4sI", "it is compressed with gzip and encoded in base64" + uncompress},
}

const (
	utf16Cause = "it is UTF-16 or binary: send UTF-8"
	uncompress = ": send it uncompressed"
)

// otherWords are what other languages write where JSON has no such word.
var otherWords = []struct{ word, fix string }{
	{"NaN", allowNaN}, {"Infinity", allowNaN},
	{"None", pythonRepr}, {"True", pythonRepr}, {"False", pythonRepr},
	{"undefined", "write null"},
}

const (
	allowNaN   = "write null; Python's json.dumps writes this unless it is given allow_nan=False"
	pythonRepr = "in Python, write the record with json.dumps"
)

// explain returns the error for a text that goes wrong at offset i.
func (p *parser) explain(i int) error {
	if p.tooDeep {
		return errors.New("the JSON nests deeper than " + strconv.Itoa(MaxDepth) + " levels: flatten it")
	}
	return errors.New("not valid JSON: " + causeAt(p.doc, i))
}

func causeAt(doc []byte, i int) string {
	for _, format := range otherFormats {
		if bytes.HasPrefix(doc, []byte(format.start)) {
			return format.cause
		}
	}
	switch {
	case skipSpace(doc, 0) == len(doc):
		return "the record is empty"
	case i >= len(doc):
		return "it is cut off after byte " + strconv.Itoa(len(doc))
	case i < 2 && doc[i] == 0:
		return utf16Cause
	}
	place := " at byte " + strconv.Itoa(i+1)
	for _, other := range otherWords {
		if bytes.HasPrefix(doc[i:], []byte(other.word)) {
			return other.word + place + " is not JSON: " + other.fix
		}
	}
	_, size := utf8.DecodeRune(doc[i:])
	cause := "unexpected " + strconv.Quote(string(doc[i:i+size])) + place
	switch {
	case i > 1 && isDigit(doc[i]) && doc[i-1] == ',' && isDigit(doc[i-2]):
		return cause + ": write a decimal point, not a decimal comma"
	case doc[i] == '\'':
		return cause + ": write strings in double quotes"
	}
	return cause
}
