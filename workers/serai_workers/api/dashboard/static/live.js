// Following the event log. The view reloads after each change, with a pause that grows with the time that took.

import { changeToken, get } from "./api.js";
import { setClock } from "./format.js";
import { showFrame } from "./frame.js";

const MIN_PAUSE_MS = 300;
const PAUSE_FACTOR = 3;
const RECONNECT_MS = 1500;
// The worker answers within 5 s. A longer silence is announced, and a much longer one is a dead connection.
const SILENCE_MS = 10_000;
const POLL_TIMEOUT_MS = 20_000;

const pause = document.getElementById("pause");
const isPaused = () => pause.getAttribute("aria-pressed") === "true";
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Calls `refresh` after each change, and `signOut` when the token is refused.
 * The log is followed while a view loads and while updates are paused, so that neither can hide an outage or a revoked token.
 */
export async function follow(refresh, signOut) {
  const update = oneAtATime(refresh);
  pause.addEventListener("click", () => {
    pause.setAttribute("aria-pressed", !isPaused());
    showFrame({ paused: isPaused() });
    update();
  });
  for (let index; ; await sleep(MIN_PAUSE_MS)) {
    if (document.hidden) {
      index = undefined;
      continue;
    }
    try {
      const frame = await nextChange(index);
      index = frame.index;
      setClock(frame.now);
      showFrame({ ...frame, link: "live", outage: "" });
      update();
    } catch (error) {
      index = undefined;
      // Any token that may read something may ask for changes.
      if (error.status === 403) {
        signOut();
        await changeToken(error.message);
      } else {
        showFrame({ link: "offline", outage: error.message });
        await sleep(RECONNECT_MS);
      }
    }
  }
}

function nextChange(index) {
  const outage = "The api worker has stopped answering: it or Redis may be down.";
  const silence = setTimeout(() => showFrame({ link: "offline", outage }), SILENCE_MS);
  return get("changes", { index }, AbortSignal.timeout(POLL_TIMEOUT_MS)).finally(() => clearTimeout(silence));
}

/** Calls that come while `refresh` runs, or in the pause after it, make one more run. */
function oneAtATime(refresh) {
  let [running, due] = [false, false];
  return async () => {
    due = true;
    if (running) return;
    running = true;
    try {
      while (due && !isPaused()) {
        due = false;
        const started = performance.now();
        await refresh();
        await sleep(PAUSE_FACTOR * Math.min(performance.now() - started, 2000));
      }
    } finally {
      running = false;
    }
  };
}
