package engine

import (
	"errors"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/window"
)

// Migrate has the plugin convert every accumulator of a just restored engine
// from the fingerprint and config that it was made under. One failure fails all
// of it, and the engine is then of no use.
func (e *Engine) Migrate(fingerprint, config []byte) (err error) {
	var (
		request, replies []byte
		asked            []*accumulator
	)
	send := func() error {
		replies, err = e.eval.plugin.Call(abi.OpMigrate, request, replies[:0])
		if err != nil {
			return err
		}
		rest := replies
		for _, acc := range asked {
			var reply abi.Reply
			rest, err = nextReply(rest, &reply)
			if err != nil {
				return err
			}
			if reply.Status != abi.StatusOK {
				return errors.New(failureOf(abi.OpMigrate, &reply))
			}
			e.eval.set(acc, reply.Body, false)
		}
		request, asked = request[:0], asked[:0]
		return nil
	}
	e.store.Save(func(en *window.SavedState[accumulator]) {
		if err != nil || en.CountOnly || en.Acc.failed {
			return
		}
		item := abi.Migration{Fingerprint: fingerprint, Config: config, Accumulator: en.Acc.data()}
		request, asked = item.Append(request), append(asked, en.Acc)
		if len(request) >= requestBytes {
			err = send()
		}
	})
	if err == nil && len(asked) > 0 {
		err = send()
	}
	return err
}
