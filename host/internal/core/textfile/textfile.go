// Package textfile turns the bytes of a file that a person has edited into text.
package textfile

import (
	"fmt"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8, with "\n" for "\r\n". A byte-order mark selects
// UTF-8 or UTF-16, and is dropped. Data without one is taken to be UTF-8 already.
func Decode(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", fmt.Errorf("decode text: %w; save the file as UTF-8", err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n"), nil
}
