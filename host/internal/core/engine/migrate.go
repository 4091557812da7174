package engine

import (
	"errors"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// Migrate has a plugin convert the accumulators in a list of entries from the fingerprint and config that they were made under.
// It returns the new list, without the entries that have expired by a time. One failure fails all of it.
func Migrate(plugin Plugin, fingerprint, config, entries []byte, expired int64) (migrated []byte, err error) {
	var request, replies []byte
	var batch []window.Entry
	for len(entries) > 0 {
		request, batch = request[:0], batch[:0]
		for len(entries) > 0 && len(request) < requestBytes {
			var en window.Entry
			entries, err = en.Decode(entries)
			if err != nil {
				return nil, damaged(err)
			}
			if en.Expires <= expired {
				continue
			}
			batch = append(batch, en)
			if holdsState(&en) {
				request = (&abi.Migration{Fingerprint: fingerprint, Config: config, Accumulator: en.Accumulator}).Append(request)
			}
		}
		if len(request) > 0 {
			replies, err = plugin.Call(abi.OpMigrate, request, replies[:0])
		}
		if err == nil {
			migrated, err = appendMigrated(migrated, batch, replies)
		}
		if err != nil {
			return nil, err
		}
	}
	return migrated, nil
}

// holdsState reports whether an entry's accumulator is the plugin's own state.
func holdsState(en *window.Entry) bool {
	return en.Kind == window.WindowEntry && !en.CountOnly && !en.Failed
}

// appendMigrated appends entries, with the accumulators that the plugin's replies have for them.
func appendMigrated(dst []byte, entries []window.Entry, replies []byte) (_ []byte, err error) {
	for _, en := range entries {
		if holdsState(&en) {
			var reply abi.Reply
			replies, err = nextReply(replies, &reply)
			if err != nil {
				return nil, err
			}
			if reply.Status != abi.StatusOK {
				return nil, errors.New(failureOf(abi.OpMigrate, &reply))
			}
			en.Accumulator = reply.Body
		}
		dst = en.Append(dst)
	}
	return dst, nil
}
