package doctor

import (
	"cmp"
	"context"
	"fmt"

	"github.com/wasmark/wasmark/host/internal/nats/jetstream"
	"github.com/wasmark/wasmark/host/internal/nats/natsclient"
)

// replicas returns the number of replicas that a host would give a new stream. A setting of 0 means the account's default.
func (e *examiner) replicas(setting int) int {
	if e.account == nil {
		return setting
	}
	return cmp.Or(setting, e.account.DefaultReplicas())
}

// tier returns the account's limits for streams with that many replicas. It returns no limits if the user may not see the account.
func (e *examiner) tier(replicas int) natsclient.Tier {
	if e.account == nil {
		return natsclient.Tier{}
	}
	tier, _ := e.account.Tier(replicas)
	return tier
}

// nameOf names a tier for use in a message.
func nameOf(tier natsclient.Tier) string {
	if tier.Name == "" {
		return "the account"
	}
	return "tier " + tier.Name + " of the account"
}

// consumerLimit returns how many consumers the account lets a host have on a stream, or 0 for any number.
// A host's consumers have one replica while the account has room for that, and then as many as the stream.
func (e *examiner) consumerLimit(replicas int) int {
	single, own := e.tier(1), e.tier(replicas)
	if single.Name == "" || single.Name == own.Name {
		return own.MaxConsumers
	}
	if single.MaxConsumers == 0 || own.MaxConsumers == 0 {
		return 0
	}
	return max(single.MaxConsumers, own.MaxConsumers)
}

// checkAccountLimits checks that the account's limits let a host create the stream.
func (e *examiner) checkAccountLimits(c jetstream.Config) {
	a := e.account
	if a == nil {
		return
	}
	replicas := e.replicas(c.Replicas)
	if a.Standalone && replicas > 1 {
		e.report(Problem, c.Name, "ask for one replica, or use a cluster",
			"stream %s is to have %d replicas, but the server is in no cluster", c.Name, replicas)
	}
	tier, allowed := a.Tier(replicas)
	if !allowed {
		e.report(Problem, c.Name,
			fmt.Sprintf("give the account tier R%d, or ask for a number of replicas that it has a tier for", replicas),
			"a host cannot create stream %s, since that needs tier R%d and %s", c.Name, replicas, a.Offer())
		return
	}
	if c.Replicas == 0 && replicas == 1 && !a.Standalone {
		e.report(Warning, c.Name, "give the account tier R3, or ask for one replica to accept this",
			"stream %s would have one replica and be away whenever its server is, since %s", c.Name, a.Offer())
	}
	if tier.NeedsMaxBytes {
		e.report(Problem, c.Name, e.addCommand(c), "a host cannot create stream %s, since %s demands a size limit", c.Name, nameOf(tier))
	}
	e.streamsToCreate[tier.Name]++
	if total := tier.Streams + e.streamsToCreate[tier.Name]; tier.MaxStreams > 0 && total > tier.MaxStreams {
		fix := fmt.Sprintf("raise the account's max_streams to %d or more", total)
		if tier.Name != "" {
			fix = fmt.Sprintf("raise max_streams of tier %s to %d or more, or set the replicas to those of a tier that has room",
				tier.Name, total)
		}
		e.report(Problem, c.Name, fix, "a host cannot create stream %s, since %s may have only %d", c.Name, nameOf(tier), tier.MaxStreams)
	}
	e.checkUsage(tier, a.Usage(replicas))
}

// Using this percentage of the storage gives a warning (nearlyFull) or a problem (full).
const (
	nearlyFull = 80
	full       = 99
)

// checkStorage checks how much storage is left for a stream that a host writes to.
func (e *examiner) checkStorage(ctx context.Context, name string, replicas int) {
	if e.account == nil || e.failure != nil {
		return
	}
	if usage, err := e.inspector.Usage(ctx, name); e.succeeded("look at the storage of "+name, err) {
		e.checkUsage(e.tier(replicas), usage)
	}
}

func (e *examiner) checkUsage(tier natsclient.Tier, usage jetstream.Usage) {
	if usage.Limit == 0 || e.storageChecked[tier.Name] {
		return
	}
	e.storageChecked[tier.Name] = true
	percent := int(100 * float64(usage.Used) / float64(usage.Limit))
	if percent < nearlyFull {
		return
	}
	severity := Warning
	if percent >= full {
		severity = Problem
	}
	const mebibyte = 1 << 20
	e.report(severity, "", "give streams a limit of age or size, or add storage; `nats stream report` shows what takes the room",
		"%s has used %d%% of JetStream's file storage (%.1f of %.1f MiB), and pipelines wait as it runs out",
		nameOf(tier), percent, float64(usage.Used)/mebibyte, float64(usage.Limit)/mebibyte)
}
