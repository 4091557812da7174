package sourcereader

import (
	"time"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// Retention is how far back a source's retention goes. Zero means no limit.
type Retention struct {
	Age      time.Duration
	Messages uint64
}

// CheckpointsPerRetention is how many checkpoints a pipeline takes, at least, while a message passes through a source's
// retention.
const CheckpointsPerRetention = 8

// probeInterval shortens the time between two probes of a stream to suit its age limit.
func (r *Retention) probeInterval(longest time.Duration) time.Duration {
	if r.Age > 0 {
		return min(longest, r.Age/CheckpointsPerRetention)
	}
	return longest
}

// guessedMessageBytes stands in for the mean size while a stream is empty.
const guessedMessageBytes = 1 << 10

func retentionOf(info *jetstream.Info) Retention {
	r := Retention{Age: info.MaxAge, Messages: uint64(info.MaxMsgs)}
	if info.MaxBytes > 0 {
		mean := uint64(guessedMessageBytes)
		if info.Msgs > 0 {
			mean = max(info.Bytes/info.Msgs, 1)
		}
		if fit := max(uint64(info.MaxBytes)/mean, 1); r.Messages == 0 || fit < r.Messages {
			r.Messages = fit
		}
	}
	return r
}
