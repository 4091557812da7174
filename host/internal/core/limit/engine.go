package limit

// Warnings bounds the distinct warnings that a pipeline passes on from its
// plugin. Each name is remembered so that it is logged once, and a plugin could
// make up a new one for every record.
const Warnings = 64

// IDBytes bounds the id of an event, which dedupe keeps for as long as the event's windows are open.
const IDBytes = 1 << 10
