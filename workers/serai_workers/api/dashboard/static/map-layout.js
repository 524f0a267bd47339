// Where each node's square lies on the fleet map.

const TITLE_PX = 26;
const GROUP_GAP_PX = 12;
const WANTED_HEIGHT_PX = 280;
const [SMALLEST_PX, LARGEST_PX] = [7, 32];

/** `groups` are `[name, count]`, in the order of the nodes. */
export function layOut(groups, width) {
  const total = groups.reduce((sum, [, count]) => sum + count, 0);
  const pitch = Math.max(SMALLEST_PX, Math.min(LARGEST_PX, Math.floor(Math.sqrt((width * WANTED_HEIGHT_PX) / total))));
  const columns = Math.max(1, Math.floor(width / pitch));
  const titles = [];
  const rows = [];
  let [top, first] = [0, 0];
  for (const [name, count] of groups) {
    titles.push({ name, count, top });
    top += TITLE_PX;
    for (let done = 0; done < count; done += columns, top += pitch) {
      rows.push({ top, first: first + done, count: Math.min(columns, count - done) });
    }
    first += count;
    top += GROUP_GAP_PX;
  }
  return { pitch, titles, rows, total, width, height: Math.max(0, top - GROUP_GAP_PX) };
}

export function nodeAt({ rows, pitch }, x, y) {
  const row = rows.find(({ top }) => y >= top && y < top + pitch);
  const column = Math.floor(x / pitch);
  return row && column >= 0 && column < row.count ? row.first + column : null;
}

export function placeOf({ rows, pitch }, node) {
  const line = rows.findLastIndex(({ first }) => first <= node);
  const column = node - rows[line].first;
  return { line, column, x: column * pitch, y: rows[line].top };
}

/** The node that a key leads to, or undefined for a key that does not move. */
export function moved(layout, node, key) {
  const { line, column } = placeOf(layout, node);
  const onRow = (row) => (row ? row.first + Math.min(column, row.count - 1) : node);
  return {
    ArrowLeft: Math.max(0, node - 1),
    ArrowRight: Math.min(layout.total - 1, node + 1),
    ArrowUp: onRow(layout.rows[line - 1]),
    ArrowDown: onRow(layout.rows[line + 1]),
    Home: 0,
    End: layout.total - 1,
  }[key];
}
