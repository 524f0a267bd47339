// Every view, by its name in the address.

export * as allocation from "./allocation.js";
export * as attribute from "./attribute.js";
export * as attributes from "./attributes.js";
export * as compare from "./compare.js";
export * as evaluation from "./evaluation.js";
export * as evaluations from "./evaluations.js";
export * as fleet from "./fleet.js";
export * as job from "./job.js";
export * as jobs from "./jobs.js";
export * as link from "./link.js";
export * as node from "./node.js";
export * as pools from "./pools.js";
export * as queues from "./queues.js";
export * as rehearsal from "./rehearsal.js";
export * as waiting from "./waiting.js";
