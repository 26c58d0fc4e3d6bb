// The learned queries as a map, beside a list of their clusters.

import { drawn, fill, h, svg } from "./dom.js";
import { count, plural } from "./format.js";

const HEIGHT = 440;
const PADDING = 52;
const LETTER_WIDTH = 6.6;
const LONGEST_LABEL = 28;
const MOST_TURNS = 150;
const GOLDEN_ANGLE = 137.5;

const colourOf = (cluster) => `oklch(0.62 0.15 ${(280 + cluster * GOLDEN_ANGLE) % 360})`;

export function queryMap({ queries, clusters }) {
  const picture = svg("svg", { height: HEIGHT, role: "img", "aria-label": "A map of the queries in the list of clusters" });
  const frame = h("div", { class: "map" }, picture);
  let chosen = null;

  function draw() {
    const width = frame.clientWidth;
    const dots = spread(queries.map((one) => ({
      ...one,
      x: PADDING + one.x * (width - 2 * PADDING),
      y: PADDING + one.y * (HEIGHT - 2 * PADDING),
      r: 3 + 11 * Math.sqrt(one.frequency / queries[0].frequency),
      faded: chosen !== null && one.cluster !== chosen,
    })));
    fill(picture,
      dots.map(({ x, y, r, cluster, query, frequency, faded }) =>
        svg("circle", { cx: x, cy: y, r, fill: colourOf(cluster), class: faded && "faded", onclick: () => choose(cluster) },
          svg("title", {}, `${query}: ${plural(frequency, "session")}`))),
      labels(dots.filter(({ faded }) => !faded), width));
  }

  function choose(cluster) {
    chosen = cluster === chosen ? null : cluster;
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", at === chosen));
    buttons[cluster].scrollIntoView({ block: "nearest" });
    draw();
  }

  const buttons = clusters.map(({ name, frequency }, at) => {
    const others = queries.filter(({ cluster, query }) => cluster === at && query !== name).map(({ query }) => query);
    return h("button", { "aria-pressed": "false", onclick: () => choose(at) },
      h("b", { class: "key", style: `--colour: ${colourOf(at)}` }, name), h("span", { title: "Sessions" }, count(frequency)), h("small", {}, others.join(", ")));
  });
  return h("div", { class: "atlas" }, drawn(frame, draw), h("ul", { "aria-label": "Clusters" }, buttons.map((button) => h("li", {}, button))));
}

/** Synonyms land on the same spot, so each dot takes the nearest free place on a spiral. */
function spread(dots) {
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
function labels(dots, width) {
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
  return placed.map(({ text, x, y }) => svg("text", { x, y: y + 4, "text-anchor": "middle" }, text));
}
