package runner

import (
	"reflect"
	"testing"
)

func TestNextAction(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		situation
		want action
	}{
		"a newer run has been here":          {situation{superseded: true, deleted: true}, actYield},
		"deleted while stopped":              {situation{deleted: true, stopped: true}, actErase},
		"paused before its first run":        {situation{paused: true, newGeneration: true}, actPause},
		"reset while stopped":                {situation{newGeneration: true, stopped: true}, actBegin},
		"stopped":                            {situation{stopped: true}, actStayStopped},
		"stopped and resumed":                {situation{stopped: true, resumed: true}, actRetry},
		"stopped and forced":                 {situation{stopped: true, resumed: true, forced: true}, actForce},
		"started":                            {situation{}, actLoad},
		"after a clean stop":                 {situation{loaded: true, clean: true}, actRun},
		"after a crash":                      {situation{loaded: true}, actRun},
		"changed after a clean stop":         {situation{loaded: true, clean: true, changed: true}, actRebase},
		"changed after a crash":              {situation{loaded: true, changed: true}, actRecover},
		"redriven after a clean stop":        {situation{loaded: true, clean: true, redrive: true}, actRebase},
		"redriven during an earlier one":     {situation{loaded: true, clean: true, redrive: true, pending: true}, actRecover},
		"a new shard":                        {situation{newGeneration: true, successor: true}, actTakeOver},
		"replaced and erased":                {situation{newGeneration: true, handedOver: true}, actYield},
		"replaced after a crash":             {situation{former: true, loaded: true}, actRecover},
		"replaced at the end":                {situation{former: true, loaded: true, clean: true, ended: true}, actHandOver},
		"replaced during a redrive":          {situation{former: true, loaded: true, clean: true, pending: true}, actRecover},
		"at the end":                         {situation{loaded: true, clean: true, ended: true}, actComplete},
		"at the end, with results to resend": {situation{loaded: true, ended: true}, actRun},
		"at the end, with records redriven":  {situation{loaded: true, clean: true, ended: true, pending: true}, actRun},
	} {
		if got := nextAction(c.situation); got != c.want {
			t.Errorf("%s: the action is %q, want %q", name, got, c.want)
		}
	}
}

// Later runs start from a rebased checkpoint without a recovery, so a rebase would
// lose or repeat outputs unless the sink holds exactly those of the checkpoint.
func TestNoSituationSkipsARecoveryOrPassesAStop(t *testing.T) {
	t.Parallel()
	for bits := range 1 << reflect.TypeFor[situation]().NumField() {
		bit := func(n int) bool { return bits>>n&1 == 1 }
		s := situation{
			bit(0), bit(1), bit(2), bit(3), bit(4), bit(5), bit(6), bit(7), bit(8), bit(9), bit(10), bit(11),
			bit(12), bit(13), bit(14), bit(15), bit(16),
		}
		a := nextAction(s)
		reads, keeps := a == actRun || a == actRecover || a == actAlign, a == actRebase || a == actComplete || a == actHandOver
		if keeps && !s.clean || reads && (s.stopped || !s.loaded) || a == actRun && (s.changed || s.former) || (reads || keeps) && s.handedOver {
			t.Fatalf("%+v leads to %q", s, a)
		}
	}
}
