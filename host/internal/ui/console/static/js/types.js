// What the host sends. Times are RFC 3339, and a figure that is absent is not known.

/**
 * @typedef {{records: number, aggregated: number, skipped: number, late: number, rejected: number, rejected_windows: number, results: number}} Counts
 * @typedef {{
 *   name: string, description?: string, owner?: string, labels?: Record<string, string>, plugin: string, revision: number,
 *   generation: number, applied: string, state: string, settled: boolean, host?: string, cause?: string, way_on?: string,
 *   shard_count?: number,
 *   watermark?: string, behind_ns?: number, sla?: string, open_windows: number, counts?: Counts
 * }} Pipeline
 * @typedef {Pipeline & {group: string, trouble?: string}} FleetRow
 * @typedef {{groups: Record<string, number>, page: number, pages: number, rows: FleetRow[]}} FleetPage
 *
 * @typedef {{source?: string, upstream?: boolean, name: string, state: string, watermark?: string}} Partition
 * @typedef {{start: string, end: string}} Bounds
 * @typedef {{
 *   watermark?: string, held_by?: Partition, partitions: Partition[], partition_count: number, next?: Bounds, windows?: Bounds[],
 *   keys?: {key: string, watermark?: string}[], key_count?: number
 * }} EventTime
 * @typedef {{reason: string, source?: string, position?: number, subject?: string, payload?: string, key?: string, start?: string, end?: string}} Sample
 * @typedef {Pipeline & {
 *   explanation: {topic: string, text: string}[], computes?: string, time?: EventTime, state_bytes: number,
 *   state_disk_bytes: number,
 *   late?: Sample[], rejected?: Sample[]
 * }} Status
 * @typedef {Sample & {
 *   sequence: number, following?: number, timing?: string, revision?: number, partial?: boolean, recomputed?: boolean,
 *   deleted?: boolean, value?: string
 * }} OutputRow
 * @typedef {Bounds & {fired?: boolean, partial?: boolean, value?: string, failure?: string}} KeyWindow
 * @typedef {{windows: KeyWindow[], more?: boolean, from_checkpoint?: boolean, newest?: OutputRow, newest_unknown?: string}} KeyPage
 * @typedef {{time: string, host: string, kind: string, text: string, dropped?: number}} LogEntry
 * @typedef {{entries: LogEntry[], position: string, silent?: string[]}} Logs
 * @typedef {{skipped: number, estimated?: boolean, removed?: boolean}} Gap
 * @typedef {{rows: OutputRow[], position: string, restarted?: boolean, gap?: Gap, per_subject?: number, unreadable?: string}} OutputPage
 *
 * @typedef {{ref: string, digest: string, bytes: number, pushed?: string, used_by?: string[]}} Plugin
 * @typedef {Plugin & {name: string, merge: boolean, migrate: boolean, created?: boolean}} Inspection
 *
 * @typedef {{throughput?: number, latency_ns?: number, backlog?: number, last_active?: string}} Figures
 * @typedef {Figures & {
 *   id: string, type: string, name: string, cluster?: string, description?: string, owner?: string, contact?: string,
 *   labels?: Record<string, string>, subjects?: string[], cadence?: string, write_mode?: string, freshness_ns?: number,
 *   properties?: Record<string, string>, health?: string, reason?: string, sla?: string, depth: number
 * }} GraphNode
 * @typedef {Figures & {
 *   id: string, type: string, name: string, from: string, to: string, subjects?: string[], properties?: Record<string, string>, cycle?: boolean
 * }} GraphEdge
 * @typedef {{node: string, direction: string, count: number, expand: string}} More
 * @typedef {{nodes: GraphNode[], edges: GraphEdge[], more?: More[], notes?: string[]}} View
 * @typedef {{hits: (GraphNode & {field: string, text: string})[], total: number}} Found
 * @typedef {{
 *   total: number, nodes: {id: string, type: string, name: string, owner?: string}[],
 *   owners: {name: string, contacts?: string[], nodes: number}[]
 * }} Impact
 * @typedef {{node: GraphNode, edge?: GraphEdge, logic: string[], spec?: string, use: {words: string}, affected: Impact}} Detail
 */

export {};
