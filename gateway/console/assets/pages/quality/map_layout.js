// Where the query map's dots and labels go, so that they do not cover each other.

const LETTER_WIDTH = 6.6;
const LONGEST_LABEL = 28;
const MOST_TURNS = 150;

/** Synonyms land on the same spot, so each dot takes the nearest free place on a spiral. */
export function spread(dots) {
  dots.forEach((dot, at) => {
    const [{ x, y }, earlier] = [dot, dots.slice(0, at)];
    const isTaken = () => earlier.some((other) => (other.x - dot.x) ** 2 + (other.y - dot.y) ** 2 < (other.r + dot.r) ** 2);
    for (let turn = 1; turn <= MOST_TURNS && isTaken(); turn++) {
      dot.x = x + 3 * Math.sqrt(turn) * Math.cos(turn);
      dot.y = y + 3 * Math.sqrt(turn) * Math.sin(turn);
    }
  });
  return dots;
}

/** Each label takes a free side of its dot, the commonest first. One with no room is left out. */
export function labels(dots, width) {
  const boxes = dots.map(({ x, y, r }) => ({ x, y, across: 0.8 * r, down: 0.8 * r }));
  const placed = [];
  const isClear = (box, others) => box.x > box.across && box.x < width - box.across
    && others.every(({ x, y, across, down }) => Math.abs(x - box.x) > across + box.across || Math.abs(y - box.y) > down + box.down);
  const named = new Set();
  for (const { query, cluster, x, y, r } of dots) {
    const text = query.length > LONGEST_LABEL ? `${query.slice(0, LONGEST_LABEL)}…` : query;
    const [across, down] = [(text.length * LETTER_WIDTH) / 2 + 3, 7];
    const [dx, dy] = [r + across + 1, r + down + 2];
    const spots = [[0, -dy], [dx, 0], [-dx, 0], [0, dy]]
      .map(([right, below]) => ({ text, x: x + right, y: y + below, across, down }))
      .filter((box) => isClear(box, placed));
    // A cluster's first label may cover dots, so that no cluster goes nameless.
    const spot = spots.find((box) => isClear(box, boxes)) ?? (!named.has(cluster) && spots[0]);
    if (spot) {
      placed.push(spot);
      named.add(cluster);
    }
  }
  return placed;
}
