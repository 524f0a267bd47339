// Asking the api worker, and asking for a token when it wants one.

import { queryOf } from "./route.js";

const TOKEN = "serai-token";
const TIMEOUT_MS = 120_000;

let asking = null;

/** The response, if it is a success. An error has a `status` if the worker answered. A `body` is sent as JSON. */
export async function request(path, { method, body, signal = AbortSignal.timeout(TIMEOUT_MS) } = {}) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { ...(token && { "X-Nomad-Token": token }), ...(body && { "Content-Type": "application/json" }) };
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body), signal }).catch(() => {
    throw new Error("The api worker does not answer.");
  });
  if (response.ok) return response;
  throw Object.assign(new Error(await response.text()), { status: response.status });
}

export const get = async (name, params = {}, signal) => (await request(`/dashboard/${name}?${queryOf(params)}`, { signal })).json();
/** It has no timeout, since a change may wait for a task to stop, and its outcome is not to be missed. */
export const post = async (name, body) => (await request(`/dashboard/${name}`, { method: "POST", body, signal: null })).json();

/** Whether the worker understood the request and said no. Any other error is an outage. */
export const isRefusal = (error) => error.status < 500;

/** Asks for a token, and loads the page afresh with it, so that nothing of the last token's is left. */
export function changeToken(refusal = "") {
  asking ??= askForToken(sessionStorage.getItem(TOKEN) ? refusal : "").then((changed) => {
    if (!changed) return void (asking = null);
    location.reload();
    return new Promise(() => {});
  });
  return asking;
}

async function askForToken(refusal) {
  const dialog = document.getElementById("login");
  const input = dialog.querySelector("input");
  document.getElementById("refusal").textContent = refusal;
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  const entered = input.validity.valid && dialog.returnValue === "open";
  if (entered) sessionStorage.setItem(TOKEN, input.value.trim());
  input.value = dialog.returnValue = "";
  return entered;
}
