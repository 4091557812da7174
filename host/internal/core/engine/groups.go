package engine

import "github.com/cespare/xxhash/v2"

const defaultKeyGroups = 128

// groupOf returns the key group of a key. Checkpoints hold it, so the hash must never change.
func groupOf(key []byte) uint16 { return uint16(xxhash.Sum64(key) % defaultKeyGroups) }
