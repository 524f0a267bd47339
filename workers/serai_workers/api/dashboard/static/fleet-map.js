// <fleet-map>: a square for each node, on a canvas, since 10,000 elements would make every update slow.

import { h, show, visible } from "./dom.js";
import { counted } from "./format.js";
import { layOut, moved, nodeAt, placeOf } from "./map-layout.js";
import { badge, muted, toneOf } from "./parts.js";
import { href } from "./route.js";

const STATUSES = ["ready", "ineligible", "draining", "down", "faulty"];
/** The highest percentage of each shade. */
export const SHADES = [0, 25, 50, 75, 90, Infinity];

const USAGE = { cpu: (cell) => cell[1], memory: (cell) => cell[2], disk: (cell) => cell[3], fullest: (cell) => Math.max(cell[1], cell[2], cell[3]) };

class FleetMap extends HTMLElement {
  #canvas = h("canvas", { tabindex: 0, role: "application" });
  #cursor = h("div.cursor", { hidden: true });
  #tip = h("div.tip", { hidden: true, "aria-live": "polite" });
  #resizes = new ResizeObserver(() => this.#layout?.width !== this.clientWidth && this.#draw());
  #data;
  #layout;
  #chosen = null;

  constructor() {
    super();
    const at = (event) => nodeAt(this.#layout, event.offsetX, event.offsetY);
    this.#canvas.addEventListener("pointermove", (event) => this.#choose(at(event)));
    this.#canvas.addEventListener("pointerleave", () => this.#choose(null));
    this.#canvas.addEventListener("click", (event) => this.#open(at(event)));
    this.#canvas.addEventListener("focus", () => this.#choose(this.#chosen ?? 0));
    this.#canvas.addEventListener("blur", () => this.#choose(null));
    this.#canvas.addEventListener("keydown", (event) => this.#press(event));
  }

  get data() {
    return this.#data;
  }

  /**
   * `{ groups, averages, ids, names, cells, colour, selected }`. A cell is a status, then percentages of CPU, memory and disk.
   * With `selected`, a set of IDs, those nodes are crossed out, and a node's ID is sent as a `pick` event in place of opening it.
   */
  set data(data) {
    this.#data = data;
    this.#canvas.ariaLabel = `Fleet map. Arrows move, ${data.selected ? "Space chooses" : "Enter opens"} a node.`;
    if (this.isConnected) this.#draw();
  }

  connectedCallback() {
    this.append(this.#canvas, this.#cursor, this.#tip);
    this.#resizes.observe(this);
    addEventListener("themechange", this.#draw);
    this.#draw();
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    removeEventListener("themechange", this.#draw);
  }

  #draw = () => {
    const { groups, averages, ids, cells, colour, selected } = this.#data;
    const { pitch, titles, rows, width, height } = (this.#layout = layOut(groups, this.clientWidth));
    const style = getComputedStyle(this);
    const paint = (name) => style.getPropertyValue(`--${name}`);
    Object.assign(this.#canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(this.#canvas.style, { width: `${width}px`, height: `${height}px` });
    const context = this.#canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const measure = Object.hasOwn(USAGE, colour) ? colour : "fullest";
    const use = USAGE[measure];
    for (const [position, { name, count, top }] of titles.entries()) {
      const title = visible(name || "(none)");
      Object.assign(context, { font: `600 13px ${style.fontFamily}`, fillStyle: paint("text") });
      context.fillText(title, 0, top + 17);
      const after = context.measureText(title).width + 10;
      Object.assign(context, { font: `13px ${style.fontFamily}`, fillStyle: paint("muted") });
      context.fillText(`${counted(count, "node")} · ${averages[position][measure]} on average`, after, top + 17);
    }
    const shades = SHADES.map((_, position) => paint(`use-${position}`));
    const [bad, held, surface, ink] = ["bad", "held", "surface", "text"].map(paint);
    const side = pitch - (pitch > 12 ? 3 : 1);
    const rim = Math.ceil(side / 4);
    for (const { top, first, count } of rows) {
      for (let column = 0; column < count; column += 1) {
        const cell = cells[first + column];
        const status = STATUSES[cell[0]];
        const shade = shades[SHADES.findIndex((most) => use(cell) <= most)];
        context.fillStyle = status === "ready" ? shade : toneOf(status) === "bad" ? bad : held;
        context.fillRect(column * pitch, top, side, side);
        // Hollow, so that it does not take colour vision to find the nodes that take no work.
        context.fillStyle = surface;
        if (status !== "ready") context.fillRect(column * pitch + rim, top + rim, side - 2 * rim, side - 2 * rim);
        if (selected?.has(ids[first + column])) crossOut(context, column * pitch, top, side, ink, surface);
      }
    }
    this.#choose(this.#chosen < cells.length ? this.#chosen : null);
  };

  #choose(node) {
    this.#chosen = node;
    this.#cursor.hidden = this.#tip.hidden = node === null;
    if (node === null) return;
    const { x, y } = placeOf(this.#layout, node);
    const { pitch, width } = this.#layout;
    const [status, cpu, memory, disk] = this.#data.cells[node];
    show(this.#tip,
      h("strong", this.#data.names[node]), " ", badge(STATUSES[status]),
      this.#data.selected?.has(this.#data.ids[node]) && [" ", badge("chosen", "info")],
      h("div", muted(`CPU ${cpu}% · memory ${memory}% · disk ${disk}%`)),
    );
    const side = `${pitch - (pitch > 12 ? 3 : 1)}px`;
    Object.assign(this.#cursor.style, { left: `${x}px`, top: `${y}px`, width: side, height: side });
    const left = Math.max(0, Math.min(x, width - this.#tip.offsetWidth));
    Object.assign(this.#tip.style, { left: `${left}px`, top: `${y + pitch + 6}px` });
  }

  #press(event) {
    if (event.key === "Enter" || (event.key === " " && this.#data.selected)) {
      event.preventDefault();
      return this.#open(this.#chosen);
    }
    const node = moved(this.#layout, this.#chosen ?? 0, event.key);
    if (node === undefined) return;
    event.preventDefault();
    this.#choose(node);
    this.#tip.scrollIntoView({ block: "nearest" });
  }

  #open(node) {
    if (node === null) return;
    const id = this.#data.ids[node];
    if (this.#data.selected) this.dispatchEvent(new CustomEvent("pick", { detail: id }));
    else location.hash = href("node", { node: id });
  }
}

function crossOut(context, x, y, side, fill, stroke) {
  const [near, far] = [side / 4, side - side / 4];
  Object.assign(context, { fillStyle: fill, strokeStyle: stroke, lineWidth: Math.max(1, side / 10) });
  context.fillRect(x, y, side, side);
  context.stroke(new Path2D(`M${x + near} ${y + near}L${x + far} ${y + far}M${x + far} ${y + near}L${x + near} ${y + far}`));
}

customElements.define("fleet-map", FleetMap);
