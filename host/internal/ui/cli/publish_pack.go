package cli

import (
	"slices"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// packBytes ends a message of several records early. It is half of what a NATS server takes by default.
const packBytes = 512 << 10

// packer joins records that follow one another into messages, with a line break between them.
type packer struct {
	most int // records in a message
	send func(queuedMessage)
	open queuedMessage
}

// add copies a record. The records of one message have the same subject and headers.
func (p *packer) add(subject string, header jetstream.Header, payload []byte) {
	m := &p.open
	if len(m.Data)+len(payload) >= packBytes || subject != m.Subject || !slices.Equal(header, m.Header) {
		p.flush()
	}
	if m.records > 0 {
		m.Data = append(m.Data, '\n')
	}
	m.Subject, m.Header, m.Data, m.records = subject, header, append(m.Data, payload...), m.records+1
	if m.records == p.most {
		p.flush()
	}
}

// flush sends the open message, if there is one.
func (p *packer) flush() {
	if p.open.records > 0 {
		p.send(p.open)
	}
	p.open = queuedMessage{}
}
