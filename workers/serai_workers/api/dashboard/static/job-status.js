// A job's status, with what that one word leaves out.

import { h } from "./dom.js";
import { badge } from "./parts.js";

const OUTCOMES = { complete: "good", failed: "bad", canceled: "warn" };

export const jobStatus = ({ status, outcome, setback }) =>
  h("span.run",
    badge(status),
    status === "dead" && outcome in OUTCOMES && badge(outcome, OUTCOMES[outcome]),
    setback ? badge(setback, setback === "rolled back" ? "warn" : "bad") : null,
  );
