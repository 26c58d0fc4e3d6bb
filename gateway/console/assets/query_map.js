// The learned queries as a map, beside a list of their clusters.

import { drawn, fill, h, svg } from "./dom.js";
import { count, plural } from "./format.js";

const HEIGHT = 440;
const PADDING = 44;
const LETTER_WIDTH = 7;
const LONGEST_LABEL = 28;
const GOLDEN_ANGLE = 137.5;

const colourOf = (cluster) => `oklch(0.62 0.15 ${(280 + cluster * GOLDEN_ANGLE) % 360})`;

export function queryMap({ queries, clusters }) {
  const picture = svg("svg", { height: HEIGHT, role: "img", "aria-label": "A map of the queries in the list of clusters" });
  const frame = h("div", { class: "map" }, picture);
  let chosen = null;

  function draw() {
    const width = frame.clientWidth;
    const dots = queries.map((one) => ({
      ...one,
      x: PADDING + one.x * (width - 2 * PADDING),
      y: PADDING + one.y * (HEIGHT - 2 * PADDING),
      r: 3.5 + 11 * Math.sqrt(one.frequency / queries[0].frequency),
      faded: chosen !== null && one.cluster !== chosen,
    }));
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

/** The commonest queries get theirs first, and a label that would cover another is left out. */
function labels(dots, width) {
  const placed = [];
  for (const { query, r, ...dot } of dots) {
    const text = query.length > LONGEST_LABEL ? `${query.slice(0, LONGEST_LABEL)}…` : query;
    const half = (text.length * LETTER_WIDTH) / 2 + 4;
    const [x, y] = [Math.min(Math.max(dot.x, half), width - half), dot.y - r - 5];
    if (placed.every((other) => Math.abs(other.x - x) > other.half + half || Math.abs(other.y - y) > 24)) placed.push({ text, x, y, half });
  }
  return placed.map(({ text, x, y }) => svg("text", { x, y, "text-anchor": "middle" }, text));
}
