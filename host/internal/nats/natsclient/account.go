package natsclient

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
)

// Account is what JetStream allows the user's account.
type Account struct {
	CanAtomic  bool
	Standalone bool // known not to be a cluster

	tiers map[int]Tier // by replicas; an account without tiers has one under 0
}

// Tier is a set of limits, and what counts against them. An account has either
// one for everything, or one for each number of replicas that it allows.
// Limits that are off are zero.
type Tier struct {
	Name          string // such as R3, or empty if the account has no tiers
	Streams       int
	MaxStreams    int
	MaxConsumers  int // of each stream
	NeedsMaxBytes bool

	storage jetstream.Usage // Used counts every replica, and Limit does so only without tiers
}

// Account describes the user's account.
func (c *Conn) Account(ctx context.Context) (*Account, error) {
	var in natsjs.AccountInfo
	if err := c.request(ctx, "INFO", nil, &in); err != nil {
		return nil, err
	}
	a := &Account{CanAtomic: in.API.Level >= atomicLevel, tiers: map[int]Tier{}}
	if c.serverHasJetStream() && c.apiPrefix == natsjs.DefaultAPIPrefix {
		a.Standalone = c.NC.ConnectedClusterName() == ""
		a.CanAtomic = canAtomic(in.API.Level, c.NC.ConnectedServerVersion())
	}
	if len(in.Tiers) == 0 {
		a.tiers[0] = tierOf("", &in.Tier)
	}
	for name, tier := range in.Tiers {
		// A tier without file storage is of no use to the host.
		if replicas, err := strconv.Atoi(strings.TrimPrefix(name, "R")); err == nil && replicas > 0 && tier.Limits.MaxStore != 0 {
			a.tiers[replicas] = tierOf(name, &tier)
		}
	}
	return a, nil
}

func tierOf(name string, in *natsjs.Tier) Tier {
	return Tier{
		Name: name, Streams: in.Streams, MaxStreams: max(in.Limits.MaxStreams, 0), MaxConsumers: max(in.Limits.MaxConsumers, 0),
		NeedsMaxBytes: in.Limits.MaxBytesRequired,
		storage:       jetstream.Usage{Used: int64(in.Store), Limit: max(in.Limits.MaxStore, 0)},
	}
}

// Tier returns the limits for so many replicas, and whether the account allows that number.
func (a *Account) Tier(replicas int) (Tier, bool) {
	if tier, ok := a.tiers[0]; ok {
		return tier, true
	}
	tier, ok := a.tiers[replicas]
	return tier, ok
}

// Offer says in words which tiers the account has.
func (a *Account) Offer() string {
	var names []string
	for _, replicas := range slices.Sorted(maps.Keys(a.tiers)) {
		names = append(names, a.tiers[replicas].Name)
	}
	if len(names) == 0 {
		return "the account has file storage in no tier"
	}
	return "the account has file storage only in tier " + strings.Join(names, " and ")
}

const usualReplicas = 3

// DefaultReplicas is how many replicas a new stream gets when no setting says:
// one on a single server, and on a cluster three, or else the most that the account allows.
func (a *Account) DefaultReplicas() int {
	if a.Standalone {
		return 1
	}
	if _, ok := a.Tier(usualReplicas); ok || len(a.tiers) == 0 {
		return usualReplicas
	}
	return slices.Max(slices.Collect(maps.Keys(a.tiers)))
}

// Usage implements [jetstream.Broker].
func (c *Conn) Usage(ctx context.Context, name string) (jetstream.Usage, error) {
	if c.embedded != nil {
		usage := c.embedded.Usage()
		if usage.Limit == 0 {
			return usage, errDisconnected
		}
		return usage, nil
	}
	info, err := c.Info(ctx, name)
	if err != nil {
		return jetstream.Usage{}, err
	}
	account, err := c.Account(ctx)
	if err != nil {
		return jetstream.Usage{}, err
	}
	return account.Usage(info.Replicas), nil
}

// Usage returns the file storage that is open to a stream with so many replicas.
func (a *Account) Usage(replicas int) jetstream.Usage {
	replicas = max(replicas, 1)
	tier, _ := a.Tier(replicas)
	usage := tier.storage
	usage.Used /= int64(replicas)
	if tier.Name == "" {
		usage.Limit /= int64(replicas)
	}
	return usage
}

// explainLimit adds to the server's refusal of a new stream which limit of the account is in the way.
func (a *Account) explainLimit(replicas int, err error) error {
	tier, _ := a.Tier(replicas)
	switch {
	case hasCode(err, codeNoTier):
		return fmt.Errorf("%w: the stream needs tier R%d, and %s", err, replicas, a.Offer())
	case hasCode(err, codeTooManyStreams) && tier.Name != "":
		return fmt.Errorf("%w: tier %s of the account allows %d; `wasmark doctor` says how many are needed", err, tier.Name,
			tier.MaxStreams)
	case hasCode(err, codeNeedsMaxBytes):
		return fmt.Errorf("%w: create the stream beforehand, with the command that `wasmark doctor` prints", err)
	case lacksStorage(err):
		return fmt.Errorf("%w: %w", jetstream.ErrStorageFull, err)
	}
	return err
}
