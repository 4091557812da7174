package sandbox

import (
	"cmp"
	"errors"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/core/limit"
)

// Diff is a plugin's answer on what a migration would do.
type Diff struct {
	Sentences []string // on what happens to the open windows
	Refusal   string   // why they cannot be kept; empty if they can
}

// Diff asks the plugin about accumulators that were written under another fingerprint and config.
func (p *Plugin) Diff(fingerprint, config []byte) (Diff, error) {
	replies, err := p.Call(abi.OpDiff, (&abi.Migration{Fingerprint: fingerprint, Config: config}).Append(nil), nil)
	if err != nil {
		return Diff{}, err
	}
	var reply abi.Reply
	if frame, _, _ := abi.Next(replies); !reply.Decode(frame) || reply.Status != abi.StatusOK {
		return Diff{Refusal: cmp.Or(printable(reply.Body), "the plugin refuses the change")}, nil
	}
	frames, more, ok := firstFrames(reply.Body, limit.PluginNotes)
	if !ok {
		return Diff{}, errors.New("the reply to wasmark_diff is not a list of sentences")
	}
	var d Diff
	for _, frame := range frames {
		d.Sentences = append(d.Sentences, printable(frame))
	}
	if more > 0 {
		d.Sentences = append(d.Sentences, andMore(more))
	}
	return d, nil
}
