// The views that have a tab, with its label. The first is the one that the dashboard opens on.

export const TABS = [
  ["waiting", "Attention"],
  ["jobs", "Jobs"],
  ["fleet", "Fleet"],
  ["attributes", "Attributes"],
  ["pools", "Pools"],
  ["queues", "Queues"],
  ["rehearsal", "Rehearsal"],
];
