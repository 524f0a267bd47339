// A job's status, with what that one word leaves out.

import { kindBadge } from "./chains.js";
import { h } from "./dom.js";
import { badge } from "./parts.js";

const OUTCOMES = { complete: "good", failed: "bad", canceled: "warn" };
const SETBACKS = ["rolled-back", "deployment-failed"];

/** `trouble` is the job's worst concern. A job in a crash loop has the status "running". */
export const jobStatus = ({ status, outcome, setback }, trouble) =>
  h("span.run",
    badge(status),
    status === "dead" && outcome in OUTCOMES && badge(outcome, OUTCOMES[outcome]),
    setback ? badge(setback, setback === "rolled back" ? "warn" : "bad") : null,
    trouble && ["running", "pending"].includes(status) && !SETBACKS.includes(trouble.kind) && kindBadge(trouble),
  );
