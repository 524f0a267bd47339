// Following the event log. The page is read again after a change, but rests longer the longer that took.

import { get } from "./api.js";
import { setClock } from "./format.js";
import { showFrame, showLink } from "./frame.js";

const LEAST_REST_MS = 300;
const REST_FACTOR = 3;
const RETRY_MS = 1500;
// The worker answers within 5 s, so a longer silence is a dead connection.
const POLL_PATIENCE_MS = 20_000;

const pause = document.getElementById("pause");
const isPaused = () => pause.getAttribute("aria-pressed") === "true";
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

pause.addEventListener("click", () => {
  pause.setAttribute("aria-pressed", !isPaused());
  showLink(isPaused() ? "paused" : "live");
});

export async function follow(refresh) {
  for (let index; ; ) {
    if (document.hidden || isPaused()) {
      index = undefined;
      await sleep(LEAST_REST_MS);
      continue;
    }
    try {
      const frame = await get("changes", { index }, POLL_PATIENCE_MS);
      if (isPaused()) continue;
      index = frame.index;
      setClock(frame.now);
      showFrame(frame);
      showLink("live");
      const started = performance.now();
      await refresh();
      await sleep(Math.max(LEAST_REST_MS, REST_FACTOR * Math.min(performance.now() - started, 2000)));
    } catch (error) {
      index = undefined;
      showLink("offline", error.message);
      await sleep(RETRY_MS);
    }
  }
}
