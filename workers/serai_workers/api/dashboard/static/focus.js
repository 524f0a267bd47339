// Keeping the keyboard's place when an update replaces the element that had the focus.

const FOCUSABLE = "a[href], button, input, select, summary, [tabindex]";
const ROW = "tbody tr, article";

const identity = (element) => `${element.nodeName} ${element.getAttribute("href") ?? element.name ?? ""}`;

/** Returns the function to call after the update. If the focused row has gone, the one in its place takes the focus. */
export function rememberFocus(parent) {
  const focused = document.activeElement;
  if (focused === parent || !parent.contains(focused)) return () => {};
  const [was, row] = [identity(focused), focused.closest(ROW)];
  const position = [...parent.querySelectorAll(ROW)].indexOf(row);
  const view = parent.firstElementChild;
  return () => {
    if (document.activeElement === focused || !view.isConnected) return;
    const rows = [...parent.querySelectorAll(ROW)];
    const same = rows.find((each) => each === row || (row?.dataset.key && each.dataset.key === row.dataset.key));
    const candidates = [...((row ? (same ?? rows[Math.min(position, rows.length - 1)]) : parent)?.querySelectorAll(FOCUSABLE) ?? [])];
    const next = candidates.find((each) => identity(each) === was) ?? (row && candidates[0]) ?? parent;
    next.focus({ preventScroll: true });
  };
}
