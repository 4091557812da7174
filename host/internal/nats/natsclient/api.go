// Package natsclient connects to NATS, and implements [jetstream.Broker] on that
// connection. It also gives the doctor and the lineage service what they need to
// know about the account, its permissions and its streams.
package natsclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/core/fatal"
	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/store"
)

var _ jetstream.Broker = (*Conn)(nil)

// A request that reaches a stream during an election is dropped without an
// answer, so these decide how soon work resumes after one.
const (
	requestTimeout = 3 * time.Second
	writeTimeout   = 5 * time.Second
)

// JetStream's error codes.
const (
	codeAccountFull      = 10002
	codeUnavailable      = 10008
	codeServerFull       = 10023
	codeTooManyConsumers = 10026
	codeTooManyStreams   = 10027
	codeNoMessage        = 10037
	codeNoStorage        = 10047
	codeNoStream         = 10059
	codeOverlap          = 10065
	codeWrongSequence    = 10071
	codeNotClustered     = 10074
	codeStoreFailed      = 10077
	codeNeedsMaxBytes    = 10113
	codeNoTier           = 10120
	codeLivesTooLong     = 10153
	codeSubjectInFlight  = 10164
	codeBatchIncomplete  = 10176
	codeBatchTooLarge    = 10199
	codeTooManyBatches   = 10210
)

// ownerKey marks, in a stream's metadata, that the host created it.
const ownerKey = "wasmark.created"

// noteKey holds [jetstream.Config.Note] there.
const noteKey = "wasmark.note"

// request calls the JetStream API and decodes its answer into reply.
func (c *Conn) request(ctx context.Context, suffix string, body, reply any) error {
	var data []byte
	if body != nil {
		data = store.Encode(body)
	}
	subject := c.APISubject(suffix)
	return c.within(ctx, requestTimeout, []string{subject}, func(ctx context.Context) error {
		began := time.Now()
		msg, err := c.NC.RequestWithContext(ctx, subject, data)
		if err != nil {
			return err
		}
		c.pulls.answered(time.Since(began))
		return decodeAnswer(msg.Data, reply)
	})
}

// within runs do with a timeout, and explains the failures that any request to the server can have.
func (c *Conn) within(ctx context.Context, timeout time.Duration, subjects []string, do func(context.Context) error) error {
	timed, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch err := c.Guard(timed, do, subjects...); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case is[*DeniedError](err):
		return fmt.Errorf("%w: %w", jetstream.ErrDenied, err)
	case errors.Is(err, nats.ErrReconnectBufExceeded), errors.Is(err, context.DeadlineExceeded) && !c.NC.IsConnected():
		return errDisconnected
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("JetStream gave no answer in %s; %w", timeout, jetstream.ErrNoLeader)
	case errors.Is(err, nats.ErrNoResponders):
		return fmt.Errorf("JetStream is not answering there; %w, or be missing", jetstream.ErrNoLeader)
	case hasCode(err, codeUnavailable):
		return fmt.Errorf("%w; %w", err, jetstream.ErrNoLeader)
	default:
		return err
	}
}

var errDisconnected = errors.New("not connected to NATS")

func decodeAnswer(data []byte, reply any) error {
	var failure struct {
		Error *natsjs.APIError `json:"error"`
	}
	if err := json.Unmarshal(data, &failure); err != nil {
		return fmt.Errorf("the answer is not JetStream's: %w", err)
	}
	switch {
	case failure.Error == nil && reply == nil:
		return nil
	case failure.Error == nil:
		return json.Unmarshal(data, reply)
	case failure.Error.ErrorCode == codeNoStream:
		return jetstream.ErrNoStream
	case failure.Error.ErrorCode == codeNoMessage:
		return jetstream.ErrNoMessage
	}
	return &apiError{int(failure.Error.ErrorCode), failure.Error.Description}
}

type apiError struct {
	code        int
	description string
}

func (e *apiError) Error() string { return fmt.Sprintf("%s (%d)", e.description, e.code) }

func hasCode(err error, code int) bool {
	e, ok := errors.AsType[*apiError](err)
	return ok && e.code == code
}

// lacksStorage reports whether the server or the account is out of storage. A stream's own limits do not count.
func lacksStorage(err error) bool {
	return hasCode(err, codeAccountFull) || hasCode(err, codeServerFull) || hasCode(err, codeNoStorage) ||
		hasCode(err, codeStoreFailed) && strings.Contains(err.Error(), "no space left")
}

// A replica counts as in sync while it is heard from (leaders send a heartbeat
// each second) and trails by no more than a few batches.
const (
	inSyncSilence = 3 * time.Second
	inSyncLag     = 5000
)

// atomicLevel is the JetStream API level of nats-server 2.12, which brought atomic batches.
const atomicLevel = 2

// canAtomic leaves out 2.12.0. That release checks every message of a batch as if it had the
// subject of the last one, and so refuses each batch that ends in a marker.
func canAtomic(level int, version string) bool {
	release, _, _ := strings.Cut(version, "-")
	return level >= atomicLevel && release != "2.12.0"
}

// Info implements [jetstream.Broker].
func (c *Conn) Info(ctx context.Context, name string) (jetstream.Info, error) {
	var in natsjs.StreamInfo
	if err := c.request(ctx, "STREAM.INFO."+name, nil, &in); err != nil {
		return jetstream.Info{}, err
	}
	config := &in.Config
	level, _ := strconv.Atoi(config.Metadata["_nats.level"])
	info := jetstream.Info{
		Config: jetstream.Config{
			Name:        name,
			Description: config.Description,
			Subjects:    config.Subjects,
			Replicas:    config.Replicas,
			Atomic:      config.AllowAtomicPublish && config.AllowRollup,
			PerSubject:  max(config.MaxMsgsPerSubject, 0),
			Ours:        config.Metadata[ownerKey] != "",
			Note:        config.Metadata[noteKey],
		},
		Retention: map[natsjs.RetentionPolicy]string{
			natsjs.LimitsPolicy: "limits", natsjs.InterestPolicy: "interest", natsjs.WorkQueuePolicy: "work-queue",
		}[config.Retention],
		MaxAge:      config.MaxAge,
		MaxMsgs:     max(config.MaxMsgs, 0),
		MaxBytes:    max(config.MaxBytes, 0),
		MaxSize:     int(c.NC.MaxPayload()),
		DiscardsNew: config.Discard == natsjs.DiscardNew,
		Sparse:      config.Mirror != nil || config.AllowRollup || config.AllowMsgSchedules,
		Indirect:    config.Mirror != nil || len(config.Sources) > 0 || config.SubjectTransform != nil,
		Oldest:      in.State.FirstTime.UnixNano(),
		Newest:      in.State.LastTime.UnixNano(),
		CanAtomic:   canAtomic(level, config.Metadata["_nats.ver"]),
		Created:     in.Created.UnixNano(),
		Now:         in.TimeStamp.UnixNano(),
		First:       in.State.FirstSeq,
		Last:        in.State.LastSeq,
		Msgs:        in.State.Msgs,
		Bytes:       in.State.Bytes,
		InSync:      1,
	}
	if config.Mirror != nil {
		info.Mirror = &jetstream.Mirror{Origin: config.Mirror.Name, Silence: -1}
		if in.Mirror != nil {
			info.Mirror.Lag, info.Mirror.Silence = in.Mirror.Lag, in.Mirror.Active
		}
	}
	if config.MaxMsgSize > 0 {
		info.MaxSize = min(info.MaxSize, int(config.MaxMsgSize))
	}
	if in.TimeStamp.IsZero() {
		return info, &fatal.Error{Cause: "the NATS server is older than 2.10, and does not tell its time",
			Remedy: "upgrade it to 2.12.1 or later"}
	}
	if in.Cluster != nil {
		if here := c.NC.ConnectedClusterName(); in.Cluster.Name == "" || in.Cluster.Name == here {
			c.inOtherCluster.Delete(name)
		} else {
			c.inOtherCluster.Store(name, true)
		}
		if in.Cluster.Leader == "" {
			return info, errors.New("the stream has no leader")
		}
		for _, r := range in.Cluster.Replicas {
			if !r.Offline && r.Active > 0 && r.Active < inSyncSilence && (r.Current || r.Lag <= inSyncLag) {
				info.InSync++
			}
		}
	}
	return info, nil
}

// Create implements [jetstream.Broker].
func (c *Conn) Create(ctx context.Context, in jetstream.Config) error {
	config := natsjs.StreamConfig{
		Name:               in.Name,
		Description:        in.Description,
		Subjects:           in.Subjects,
		Storage:            natsjs.FileStorage,
		Replicas:           in.Replicas,
		MaxMsgsPerSubject:  in.PerSubject,
		AllowAtomicPublish: in.Atomic,
		AllowRollup:        in.Atomic,
	}
	if in.Ours {
		config.Metadata = map[string]string{ownerKey: "true"}
		if in.Note != "" {
			config.Metadata[noteKey] = in.Note
		}
	}
	if in.AsBucket {
		config.AllowRollup, config.DenyDelete, config.AllowDirect, config.Discard = true, true, true, natsjs.DiscardNew
	}
	if in.MirrorOf != "" {
		config.Mirror = &natsjs.StreamSource{Name: in.MirrorOf}
	}
	account, err := c.Account(ctx)
	if err != nil {
		return err
	}
	config.Replicas = cmp.Or(in.Replicas, account.DefaultReplicas())
	err = c.request(ctx, "STREAM.CREATE."+in.Name, config, nil)
	if in.Replicas == 0 && hasCode(err, codeNotClustered) {
		config.Replicas = 1
		err = c.request(ctx, "STREAM.CREATE."+in.Name, config, nil)
	}
	if hasCode(err, codeNotClustered) {
		return fmt.Errorf("%d replicas need a cluster, and this is a single server: remove `replicas` and any `min_replicas`, "+
			"or use a cluster", in.Replicas)
	}
	if err == nil && in.Replicas == 0 && !account.Standalone && account.DefaultReplicas() == 1 {
		c.log.Warn("the stream was created with one replica", "stream", in.Name, "cause", account.Offer())
	}
	return c.nameOverlap(ctx, in, account.explainLimit(config.Replicas, err))
}

// nameOverlap adds to the server's refusal of overlapping subjects which stream has them.
func (c *Conn) nameOverlap(ctx context.Context, in jetstream.Config, err error) error {
	if !hasCode(err, codeOverlap) {
		return err
	}
	for _, subject := range in.Subjects {
		var found struct {
			Streams []string `json:"streams"`
		}
		if c.request(ctx, "STREAM.NAMES", map[string]string{"subject": subject}, &found) != nil {
			break
		}
		for _, other := range found.Streams {
			if other != in.Name {
				return fmt.Errorf("stream %s already takes %s, and a subject belongs to one stream: write to that stream, "+
					"or to another subject", other, subject)
			}
		}
	}
	return fmt.Errorf("%w: another stream takes one of %s", err, strings.Join(in.Subjects, ", "))
}

// Update implements [jetstream.Broker].
func (c *Conn) Update(ctx context.Context, in jetstream.Config) error {
	// Raw fields keep the settings that this client does not know.
	var info struct {
		Config map[string]json.RawMessage `json:"config"`
	}
	if err := c.request(ctx, "STREAM.INFO."+in.Name, nil, &info); err != nil {
		return err
	}
	info.Config["subjects"] = store.Encode(in.Subjects)
	if in.Atomic {
		info.Config["allow_atomic"], info.Config["allow_rollup_hdrs"] = store.Encode(true), store.Encode(true)
	}
	return c.nameOverlap(ctx, in, c.request(ctx, "STREAM.UPDATE."+in.Name, info.Config, nil))
}

// Delete implements [jetstream.Broker].
func (c *Conn) Delete(ctx context.Context, name string) error {
	return c.request(ctx, "STREAM.DELETE."+name, nil, nil)
}

// Purge implements [jetstream.Broker].
func (c *Conn) Purge(ctx context.Context, name, filter string, before uint64) error {
	return c.request(ctx, "STREAM.PURGE."+name, natsjs.StreamPurgeRequest{Subject: filter, Sequence: before}, nil)
}
