package api

import (
	"maps"
	"slices"
	"time"

	"github.com/wasmark/wasmark/abi"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/tools/records"
)

// Message is a message to publish.
type Message struct {
	Subject string              `json:"subject"`
	Headers map[string][]string `json:"headers,omitempty"`
	Payload
}

// Payload holds a message's data: as text if it is UTF-8, and otherwise in base64.
type Payload struct {
	Text   *string `json:"payload,omitempty"`
	Base64 []byte  `json:"payload_base64,omitempty"`
}

// Stored is a message of a stream.
type Stored struct {
	Stream   string    `json:"stream"`
	Sequence uint64    `json:"sequence"`
	Arrival  time.Time `json:"arrival"`
	Message
}

// JetStreamMessage converts m to the form that is sent to the broker.
func (m *Message) JetStreamMessage() jetstream.Message {
	plain := jetstream.Message{Subject: m.Subject, Data: m.Base64}
	if m.Text != nil {
		plain.Data = []byte(*m.Text)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		for _, value := range m.Headers[name] {
			plain.Header = append(plain.Header, jetstream.Field{Name: name, Value: value})
		}
	}
	return plain
}

// MessageOf is the reverse of [Message.JetStreamMessage].
func MessageOf(m *jetstream.Message) Message {
	headers := map[string][]string{}
	for _, f := range m.Header {
		headers[f.Name] = append(headers[f.Name], f.Value)
	}
	return Message{Subject: m.Subject, Headers: headers, Payload: Payload(records.NewPayload(m.Data))}
}

// RecordOf returns the subject, the headers and the payload of a message as a record.
func RecordOf(m *jetstream.Message) abi.Record {
	return abi.Record{Subject: []byte(m.Subject), Headers: m.Header.Append(nil), Payload: m.Data}
}

// HeaderOf returns the headers of a record as those of a message.
func HeaderOf(r *abi.Record) (header jetstream.Header) {
	for frame, rest, ok := abi.Next(r.Headers); ok; frame, rest, ok = abi.Next(rest) {
		if h := new(abi.Header); h.Decode(frame) {
			header = append(header, jetstream.Field{Name: string(h.Name), Value: string(h.Value)})
		}
	}
	return header
}
