package runner

// situation is all that decides what a run does next. It compares the
// definition, which people write, with the state, which runs write.
type situation struct {
	superseded    bool // the state is from a newer definition than this run has
	deleted       bool
	paused        bool
	newGeneration bool // the state is from an earlier generation, or there is none

	stopped bool // an earlier run has halted, and that stands until it is answered
	resumed bool // someone has answered it
	forced  bool // and accepts the risk

	// The rest describes the newest checkpoint, and is known once that is loaded.
	loaded  bool
	clean   bool // the sink has the checkpoint's outputs, and no others
	changed bool // it has to move to another spec or plugin, or to newer rules
	redrive bool // rejected records are to be taken into it
	pending bool // it carries rejected records that have yet to be handled again
	ended   bool // it lies at the end of every source
}

// action is one stage of a run.
type action string

const (
	actYield       action = "yield"        // end, and let a run with the newer definition follow
	actErase       action = "erase"        // remove the checkpoints, and end
	actPause       action = "pause"        // report the checkpoint's figures, and end
	actBegin       action = "begin"        // choose where to read from, and store a first checkpoint
	actForce       action = "force"        // move past what is lost, and rebase whatever has been sent
	actRetry       action = "retry"        // clear the stop, unless the sources still lack something
	actStayStopped action = "stay stopped" // halt as before
	actLoad        action = "load"         // read the newest checkpoint
	actRebase      action = "rebase"       // store the checkpoint anew, with the change made
	actComplete    action = "complete"     // report the checkpoint's figures, and end
	actRecover     action = "recover"      // read up to the marker as the checkpoint has it, then rebase
	actRun         action = "run"          // read up to the marker, then go on live
)

// lifeCycle is the run's life cycle. The first row that applies says what to
// do, and unless that ends the run, the table is asked again.
//
// No state is a dead end. A change waits for a recovery under the old spec and
// plugin, because that is how a run learns what the one before it had sent. If
// the old plugin breaks on the way, the new one stands in for it (see
// standbyPlugin). If the recovery fails all the same, the halt can be forced,
// and actForce makes the change without it. Both ways keep the open windows.
var lifeCycle = []struct {
	applies func(situation) bool
	do      action
}{
	{func(s situation) bool { return s.superseded }, actYield},
	{func(s situation) bool { return s.deleted }, actErase},
	{func(s situation) bool { return s.paused }, actPause},
	{func(s situation) bool { return s.newGeneration }, actBegin},
	{func(s situation) bool { return s.stopped && s.forced }, actForce},
	{func(s situation) bool { return s.stopped && s.resumed }, actRetry},
	{func(s situation) bool { return s.stopped }, actStayStopped},
	{func(s situation) bool { return !s.loaded }, actLoad},
	{func(s situation) bool { return s.clean && s.changed }, actRebase},
	{func(s situation) bool { return s.clean && s.redrive && !s.pending }, actRebase},
	{func(s situation) bool { return s.clean && s.ended && !s.pending }, actComplete},
	{func(s situation) bool { return s.changed || s.redrive }, actRecover},
}

func nextAction(s situation) action {
	for _, row := range lifeCycle {
		if row.applies(s) {
			return row.do
		}
	}
	return actRun
}
