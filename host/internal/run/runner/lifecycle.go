package runner

// situation holds every fact that decides what a run does next. It compares the
// definition, which users write, with the state, which runs write.
type situation struct {
	superseded    bool // the state is from a newer definition than this run has
	deleted       bool
	paused        bool
	newGeneration bool // the state is from an earlier generation, or there is none

	// These concern a change in the number of shards.
	former     bool // this shard is to be replaced
	successor  bool // this shard replaces others, or did so once
	handedOver bool // it has left its checkpoints to the shards that replace it

	stopped bool // an earlier run stored a fatal error, which holds until the user resumes the pipeline
	resumed bool // the user has resumed it
	forced  bool // the user has resumed it with --force

	// The rest describes the newest checkpoint, and is false until that has been loaded.
	loaded    bool
	clean     bool // the sink has the checkpoint's outputs, and no others
	changed   bool // it has to move to another spec or plugin, or to newer rules
	redrive   bool // the user has asked for rejected records to be processed again
	pending   bool // it carries rejected records that have yet to be processed again
	ended     bool // it lies at the end of every source
	unaligned bool // other shards have to make the change at the same record
}

// action is one stage of a run.
type action string

const (
	actYield       action = "yield"        // end, so that a run with the newer definition can follow
	actErase       action = "erase"        // remove the checkpoints, and end
	actPause       action = "pause"        // report the checkpoint's counts, and end
	actBegin       action = "begin"        // choose where to read from, and store a first checkpoint
	actBeginFormer action = "begin former" // begin a shard that is to be replaced before it has ever run
	actTakeOver    action = "take over"    // make a first checkpoint from those of the former shards
	actHandOver    action = "hand over"    // make the checkpoint final, and end
	actAwaitErase  action = "await erase"  // report the final checkpoint's counts, and end
	actAlign       action = "align"        // read as far as the other shards under the checkpoint's program
	actForce       action = "force"        // skip lost input, and rebase without a recovery
	actRetry       action = "retry"        // clear the fatal error, unless input is still missing
	actStayStopped action = "stay stopped" // end with the stored fatal error
	actLoad        action = "load"         // read the newest checkpoint
	actRebase      action = "rebase"       // store the checkpoint again, with the change made
	actComplete    action = "complete"     // report the checkpoint's counts, and end
	actRecover     action = "recover"      // recover under the checkpoint's program, then rebase
	actRun         action = "run"          // recover, then process new input
)

// lifeCycle decides what a run does. The first row that applies gives the action.
// Unless that action ends the run, the table is then consulted again.
//
// A change must wait for a recovery under the old spec and plugin, because that is
// how a run learns what the run before it had sent. A broken plugin must not block
// its own fix, so there are two ways round it, and both keep the open windows. If
// the old plugin fails during the recovery, the new one takes its place (see
// standbyPlugin). If the recovery still fails, the user can resume with --force,
// and actForce makes the change without a recovery.
var lifeCycle = []struct {
	applies func(situation) bool
	do      action
}{
	{func(s situation) bool { return s.superseded }, actYield},
	{func(s situation) bool { return s.deleted }, actErase},
	{func(s situation) bool { return s.newGeneration && s.handedOver }, actYield}, // it has been replaced and erased
	{func(s situation) bool { return s.paused }, actPause},
	{func(s situation) bool { return s.newGeneration && s.former }, actBeginFormer},
	{func(s situation) bool { return s.newGeneration && s.successor }, actTakeOver},
	{func(s situation) bool { return s.newGeneration }, actBegin},
	{func(s situation) bool { return s.handedOver }, actAwaitErase},
	{func(s situation) bool { return s.stopped && s.forced }, actForce},
	{func(s situation) bool { return s.stopped && s.resumed }, actRetry},
	{func(s situation) bool { return s.stopped }, actStayStopped},
	{func(s situation) bool { return !s.loaded }, actLoad},
	{func(s situation) bool { return s.clean && s.unaligned }, actAlign},
	{func(s situation) bool { return s.clean && s.changed }, actRebase},
	{func(s situation) bool { return s.clean && s.redrive && !s.pending }, actRebase},
	{func(s situation) bool { return s.clean && s.former && !s.pending }, actHandOver},
	{func(s situation) bool { return s.clean && s.ended && !s.pending }, actComplete},
	{func(s situation) bool { return s.changed || s.redrive || s.former }, actRecover},
}

func nextAction(s situation) action {
	for _, row := range lifeCycle {
		if row.applies(s) {
			return row.do
		}
	}
	return actRun
}
