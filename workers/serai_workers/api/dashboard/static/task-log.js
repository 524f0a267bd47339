// <task-log>: the end of one of a task's streams, which follows what the task writes. It holds only text nodes.

import { get } from "./api.js";
import { h, visible } from "./dom.js";

const MAX_LINES = 2000;
const MAX_CHARACTERS = 200_000;
const PAUSE_MS = 300;
const RETRY_MS = 3000;
const TIMEOUT_MS = 30_000;

// A terminal's colours and cursor movements mean nothing here. Either they or a CRLF may be cut in two by a read.
const ESCAPES = /\u001b\[[0-9;?]{0,40}[A-Za-z]/g;
const UNFINISHED = /(\r|\u001b(\[[0-9;?]{0,40})?)$/;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const isPaused = () => document.hidden || document.getElementById("pause").getAttribute("aria-pressed") === "true";
const bytesOf = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

class TaskLog extends HTMLElement {
  #lines = h("pre", { tabindex: 0, role: "log", "aria-live": "off" });
  #status = h("p.muted", { role: "status" });
  #decoder = new TextDecoder();
  #held = "";
  #position;
  #wasCut = false;
  #endedIn;
  #following;

  connectedCallback() {
    this.#lines.setAttribute("aria-label", `${this.data.stream} of ${visible(this.data.task)}`);
    if (!this.firstChild) this.append(this.#lines, this.#status);
    this.#following = new AbortController();
    this.#follow(this.#following.signal);
  }

  disconnectedCallback() {
    this.#following.abort();
  }

  async #follow(signal) {
    if (!this.#position) this.#say("Loading…", "working");
    while (!signal.aborted) {
      // A task that has ended can be started again with its group.
      const idle = this.#endedIn === this.data.state || (this.#position && isPaused());
      await sleep(idle || (await this.#read(signal)) ? PAUSE_MS : RETRY_MS);
    }
  }

  async #read(signal) {
    const { allocation, task, stream, state } = this.data;
    try {
      const within = AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]);
      const { data, position, ended, skipped, cut } = await get("allocation/log", { allocation, task, stream, ...this.#position }, within);
      if (signal.aborted) return true;
      if (skipped) this.#startOver();
      this.#add(bytesOf(data), ended, skipped);
      this.#position = position;
      this.#wasCut ||= cut;
      this.#endedIn = ended && ["dead", "failed"].includes(state) ? state : undefined;
      const amount = this.#lines.firstChild ? (this.#wasCut ? "Earlier lines are left out. " : "") : `Nothing on ${stream}. `;
      this.#say(amount + (ended ? "The task has ended." : "Following."));
      return true;
    } catch (error) {
      if (error.status === 403) this.#lines.replaceChildren();
      if (!signal.aborted) this.#say(error.message, "problem");
      return false;
    }
  }

  #startOver() {
    this.#lines.replaceChildren();
    [this.#decoder, this.#held] = [new TextDecoder(), ""];
  }

  #add(bytes, isLast, startsInALine) {
    let text = this.#held + this.#decoder.decode(bytes, { stream: !isLast });
    this.#held = isLast ? "" : (text.slice(-50).match(UNFINISHED)?.[0] ?? "");
    text = text.slice(startsInALine ? text.slice(0, -1).indexOf("\n") + 1 : 0, text.length - this.#held.length);
    if (!text) return;
    const box = this.#lines;
    const atTheEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
    box.append(visible(text.replace(ESCAPES, "").replace(/\r\n?/g, "\n")));
    this.#trim();
    if (atTheEnd) box.scrollTop = box.scrollHeight;
  }

  /** Takes text away from the start only, so that a selection in the rest stays. */
  #trim() {
    this.#lines.normalize();
    const node = this.#lines.firstChild;
    if (!node) return;
    const lines = node.data.split("\n");
    const kept = Math.min(lines.slice(-MAX_LINES - 1).join("\n").length, MAX_CHARACTERS);
    this.#wasCut ||= kept < node.length;
    node.deleteData(0, node.length - kept);
  }

  #say(text, tone = "muted") {
    this.#status.className = tone;
    if (this.#status.textContent !== visible(text)) this.#status.textContent = visible(text);
  }
}

customElements.define("task-log", TaskLog);
