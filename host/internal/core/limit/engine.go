package limit

// Warnings bounds the distinct warnings that a pipeline passes on from its
// plugin. Each name is remembered so that it is logged once, and a plugin could
// make up a new one for every record.
const Warnings = 64
