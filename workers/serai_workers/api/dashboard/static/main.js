// Shows the view that the address names. A view exports its `tab`, `title`, `load` and `render`.

import { changeToken, isRefusal } from "./api.js";
import { h, show, visible } from "./dom.js";
import { showFrame, showSignedOut } from "./frame.js";
import "./keyboard.js";
import { LazyLoader } from "./lazy.js";
import { follow } from "./live.js";
import { empty, heading } from "./parts.js";
import { current, hrefWith } from "./route.js";
import * as VIEWS from "./views/index.js";

const TYPING_MS = 120;

const main = document.querySelector("main");
const lazy = new LazyLoader(() => draw());
let shown = { page: "", title: "", render: () => null };
let latest = 0;
let typing;

const notice = (title, text) => ({ title, render: () => [heading(title), empty("Nothing to show", text)] });

function draw() {
  show(main, h("div.view", { "data-key": shown.page }, lazy.during(shown.render)));
}

async function load(name, params, page) {
  const view = VIEWS[name];
  if (!view) return notice("No such view", "Choose one of the tabs above.");
  try {
    const data = await view.load(params);
    return { title: visible(view.title(data)), render: (want) => view.render(data, params, want) };
  } catch (error) {
    if (isRefusal(error)) return notice({ 403: "Not allowed", 404: "Not found" }[error.status] ?? "Error", error.message);
    // In an outage the last loaded view is more use than an error, and the header says that it is out of date.
    return page === shown.page ? { ...shown, outage: error.message } : notice("Error", error.message);
  }
}

async function refresh() {
  const { view: name, params } = current();
  const request = ++latest;
  const page = `${name} ${params[name] ?? params.key ?? ""}`;
  const { title, render, outage = "" } = await load(name, params, page);
  if (request !== latest) return;
  const arrived = page !== shown.page;
  shown = { page, title, render };
  lazy.expire();
  draw();
  main.removeAttribute("aria-busy");
  showFrame({ tab: VIEWS[name]?.tab, title, stale: outage });
  if (arrived) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
}

function navigate() {
  main.setAttribute("aria-busy", "true");
  refresh();
}

/** Takes away all that the token was shown, and drops the answers that are on their way. */
function signOut() {
  latest += 1;
  shown = { page: "", ...notice("Sign in", "This cluster asks for a token.") };
  for (const dialog of document.querySelectorAll("dialog:not(#login, #keys)")) {
    dialog.close();
    dialog.replaceChildren();
  }
  draw();
  showSignedOut();
}

document.getElementById("token").addEventListener("click", () => changeToken());
addEventListener("hashchange", navigate);
main.addEventListener("input", ({ target }) => {
  if (!target.matches("[data-param]")) return;
  history.replaceState(null, "", hrefWith({ [target.name]: target.value || undefined }));
  clearTimeout(typing);
  typing = setTimeout(navigate, TYPING_MS);
});
showFrame({ title: "Loading" });
follow(refresh, signOut);
