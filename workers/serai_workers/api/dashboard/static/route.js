// All that a page shows is named in its address, so any of it can be bookmarked or sent to a colleague.

import { TABS } from "./tabs.js";

export function current() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view: view || TABS[0][0], params: Object.fromEntries(new URLSearchParams(query)) };
}

export const queryOf = (params) =>
  new URLSearchParams(Object.entries(params).filter(([, value]) => value !== undefined && value !== null)).toString();

export function href(view, params = {}) {
  const query = queryOf(params);
  return `#/${view}${query && `?${query}`}`;
}

/** A link to this view with other parameters. Any change but one of page goes back to the first page. */
export function hrefWith(changes) {
  const { view, params } = current();
  const paging = Object.keys(changes).some((name) => name.endsWith("page"));
  const kept = Object.entries(params).filter(([name]) => paging || !name.endsWith("page"));
  return href(view, { ...Object.fromEntries(kept), ...changes });
}
