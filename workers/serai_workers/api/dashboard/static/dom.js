// Building elements, and patching the page to match them. A string only ever becomes a text node.

import { rememberFocus } from "./focus.js";

// Control characters, with which a user's text could hide or reorder the text around it.
const CONTROL = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g;

export const visible = (text) =>
  String(text).replace(CONTROL, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);

const isShown = (value) => value !== null && value !== undefined && value !== false;

const SVG_TAGS = new Set(["svg", "g", "path", "polyline", "polygon", "line", "rect", "circle", "text"]);

/**
 * `h("a.name", { href }, "text")`. The attributes may be left out.
 * `vars` sets CSS variables, `on` event handlers, and `data` the property of a custom element, which draws its own children.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const { vars = {}, on, data, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  for (const [name, value] of Object.entries(vars)) element.style.setProperty(`--${name}`, value);
  if (data) element.data = data;
  listen(element, on);
  for (const child of children.flat(Infinity).filter(isShown)) {
    element.append(child instanceof Node ? child : visible(child));
  }
  return element;
}

const handlers = new WeakMap();
const dispatch = (event) => handlers.get(event.currentTarget)?.[event.type]?.(event);

function listen(element, on) {
  if (on) handlers.set(element, on);
  else handlers.delete(element);
  for (const type of Object.keys(on ?? {})) element.addEventListener(type, dispatch);
}

/** Changes only what differs, so that focus, selection, scrolling and open details outlive an update. */
export function show(parent, ...children) {
  const restoreFocus = rememberFocus(parent);
  patchChildren(parent, h("div", children));
  restoreFocus();
}

const keyOf = (node) => node.dataset?.key;

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  const plain = [];
  for (const node of [...parent.childNodes]) {
    if (keyOf(node) === undefined) plain.push(node);
    else if (keys.has(keyOf(node))) keyed.set(keyOf(node), node);
    else node.remove();
  }
  const kept = wanted.map((node) => {
    const old = keyOf(node) === undefined ? plain.shift() : keyed.get(keyOf(node));
    keyed.delete(keyOf(node));
    if (old?.nodeName === node.nodeName) return patch(old, node);
    old?.remove();
    return node;
  });
  for (const node of plain) node.remove();
  kept.forEach((node, position) => {
    // An element that is moved loses the focus, so those in its way are moved instead.
    if (node.parentNode === parent && node.contains(document.activeElement)) {
      while (parent.childNodes[position] !== node) parent.append(parent.childNodes[position]);
    } else if (parent.childNodes[position] !== node) parent.insertBefore(node, parent.childNodes[position] ?? null);
  });
  while (parent.childNodes.length > kept.length) parent.lastChild.remove();
}

function patch(old, node) {
  if (node instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    // The page's policy refuses a style attribute, but not the same change through the CSSOM.
    if (name === "style") old.style.cssText = node.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  listen(old, handlers.get(node));
  const { value, checked } = node;
  if (node.data) old.data = node.data;
  else patchChildren(old, node);
  if (old.matches("input[type=checkbox]")) old.checked = checked;
  else if (old.matches("input, select") && old !== document.activeElement) old.value = value;
  return old;
}
