// The controls that change the cluster, and the dialog in which each is confirmed.

import { get, isRefusal, post } from "./api.js";
import { h, show } from "./dom.js";
import { withCode } from "./format.js";
import { loading, muted } from "./parts.js";
import { rehearsalReport, rehearse } from "./rehearsal.js";

const DEADLINES = { "10m": ["10 minutes", 600], "1h": ["1 hour", 3600], none: ["None", null], now: ["Stop everything at once", 0] };
const DESTRUCTIVE = ["fail", "stop-job", "stop-allocation", "drain"];
const STALE = 409;

const dialog = h("dialog", { id: "act", "aria-labelledby": "act-title" });
document.body.append(dialog);

/** What the dialog is about. Each change of the request makes a new one, so an answer to an older one is dropped. */
let asked = null;
dialog.addEventListener("close", () => dialog.open || (asked = null));
// Once a change is sent, its outcome is not to be missed.
dialog.addEventListener("cancel", (event) => asked?.sending && event.preventDefault());
addEventListener("hashchange", () => asked?.sending || dialog.close());

/** Buttons for the offers of a view. One whose right the token lacks does nothing, and is followed by that right. */
export function actions(offers) {
  if (!offers?.length) return null;
  const lacking = [...new Set(offers.map((offer) => offer.lacks).filter(Boolean))];
  return h("div.actions", { "data-key": "actions" },
    offers.map((offer) =>
      h("button", { type: "button", "data-key": offer.label, "aria-haspopup": "dialog", "aria-disabled": offer.lacks ? "true" : null, on: { click: () => offer.lacks || open(offer) } },
        offer.label,
      ),
    ),
    lacking.length > 0 && h("span.lacks", `Needs ${lacking.join("; ")}`),
  );
}

function open({ label, request }) {
  asked = null;
  dialog.replaceChildren();
  ask(label, request);
  dialog.showModal();
  dialog.querySelector("input")?.select();
}

async function ask(label, request, notice = "") {
  const mine = (asked = { label, request, notice, earlier: asked?.proposal ?? asked?.earlier });
  const update = (changes) => Object.assign(mine, changes) === asked && draw();
  draw();
  if (request.action === "scale" && !/^\d{1,9}$/.test(request.count)) return update({ error: "The count must be a whole number, from 0 up." });
  if (request.action === "drain") rehearsalOf(request).then((rehearsal) => update({ rehearsal }));
  await get("action", request).then((proposal) => update({ proposal }), (error) => update({ error: error.message }));
}

async function rehearsalOf({ subject, deadline = "1h" }) {
  try {
    const result = await rehearse({ drain: [subject], deadline_s: DEADLINES[deadline][1] });
    return { harmful: result.harmful, report: () => rehearsalReport(result, { brief: true }) };
  } catch (error) {
    return { harmful: true, report: () => h("p.problem", `It could not be rehearsed: ${error.message}`) };
  }
}

const isReady = ({ request, proposal, rehearsal, sending, outcome, error }) =>
  Boolean(proposal && !proposal.lacks && !sending && !outcome && !error && (request.action !== "drain" || rehearsal));

async function confirm(event) {
  // The second click of a double click on the page's control can land here.
  if (event.detail > 1 || !asked || !isReady(asked)) return;
  const mine = Object.assign(asked, { sending: true, notice: "" });
  draw();
  try {
    mine.outcome = await send(mine);
  } catch (error) {
    if (error.status === STALE && mine.progress) mine.error = `Halted, since the job has changed. ${mine.progress}`;
    else if (error.status === STALE && mine === asked) return ask(mine.label, mine.request, error.message);
    else mine.error = isRefusal(error) ? error.message : `${error.message} The change may or may not have been made: look before you try again.`;
  }
  mine.sending = false;
  if (mine !== asked) return;
  draw();
  dialog.querySelector("[data-key=close]").focus();
}

/** Returns the outcome. A rolling restart is answered with its progress, and sent again until it ends or is halted. */
async function send(mine) {
  for (let after; ; draw()) {
    const answer = await post("action", { ...mine.request, seen: mine.proposal.seen, after });
    if (answer.outcome) return answer.outcome;
    ({ after, progress: mine.progress } = answer);
    if (mine.halting || mine !== asked) return `Halted. ${mine.progress}`;
  }
}

function halt() {
  asked.halting = true;
  draw();
}

function draw() {
  const { label, request, notice, rehearsal, sending, progress, halting, outcome, error } = asked;
  const rolling = sending && request.action === "restart-job";
  // The last confirmation keeps its place while the next is loading, and cannot be confirmed.
  const proposal = asked.proposal ?? (error ? null : asked.earlier);
  const close = (event) => event.detail > 1 || (rolling ? halt() : sending || dialog.close());
  const risky = DESTRUCTIVE.includes(request.action);
  show(dialog,
    h("h2", { id: "act-title" }, (proposal ?? asked.earlier)?.title ?? label),
    notice ? h("p.notice", { "data-key": "notice", role: "alert" }, notice) : null,
    settings(asked),
    proposal && h("ul.effects", { "data-key": "effects" }, proposal.effects.map((effect) => h("li", effect))),
    !proposal && !error && loading("Looking at what it would do…"),
    proposal && request.action === "drain" && h("div.rehearsed", { "data-key": "rehearsal" }, rehearsal?.report() ?? loading("Rehearsing the drain…")),
    proposal && h("div.shell", { "data-key": "shell" }, muted("The same in a shell"), h("code.command", proposal.command)),
    proposal?.lacks ? h("p.problem", `This needs ${proposal.lacks}.`) : null,
    h("div.result", { "data-key": "result", "aria-live": "polite" },
      sending && loading(halting ? "Halting after this one…" : (progress ?? "Sending…")),
      outcome && h("p.done", withCode(outcome)),
      error && h("p.problem", withCode(error)),
    ),
    h("div.buttons", { "data-key": "buttons" },
      h("button", { type: "button", "data-key": "close", on: { click: close } }, outcome || error ? "Close" : rolling ? "Halt" : "Cancel"),
      !outcome && h(risky ? "button.confirm.bad" : "button.confirm.accent",
        { type: "button", "data-key": "confirm", "aria-disabled": !isReady(asked) && "true", on: { click: confirm } },
        rehearsal?.harmful ? `${label} anyway` : label,
      ),
    ),
  );
}

function settings({ label, request, sending, outcome }) {
  const disabled = Boolean(sending || outcome);
  const on = { input: ({ target }) => ask(label, { ...request, [target.name]: target.value }) };
  if (request.action === "scale") {
    return h("label", { "data-key": "count" }, `Count of group ${request.group}`,
      h("input", { type: "number", name: "count", min: 0, value: request.count, disabled, on }),
    );
  }
  return request.action === "drain" && h("label", { "data-key": "deadline" }, "Deadline",
    h("select", { name: "deadline", disabled, on },
      Object.entries(DEADLINES).map(([value, [text]]) => h("option", { value, selected: value === (request.deadline ?? "1h") }, text)),
    ),
  );
}
