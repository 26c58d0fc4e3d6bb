// A chart over time. Point at it or use the arrow keys for values; a table holds them too.

import { drawn, fill, h, svg, table } from "./dom.js";

const MARGIN = { top: 10, right: 12, bottom: 26, left: 58 };
const TICK_WIDTH = 100;

/**
 * Each series has a `name`, a `colour`, `values` (null for a gap) and a `kind`: "line", "bar", or
 * "band", whose values are pairs. `range` is [low, high]; by default, from zero to the highest.
 */
export function chart({ title, times, series, format, formatTime, range, height = 190 }) {
  const numbers = series.flatMap(({ values }) => values.flat()).filter(Number.isFinite);
  const levels = ticks(...(range ?? [0, Math.max(...numbers, 0)]));
  const [low, high] = [levels[0], levels.at(-1)];
  const written = (value) => (Array.isArray(value) ? value.map(format).join(" to ") : format(value));
  const picture = svg("svg", { height, "aria-hidden": "true" });
  const cursor = svg("line", { class: "cursor", y1: MARGIN.top, y2: height - MARGIN.bottom });
  const tip = h("div", { class: "tip", role: "status" });
  let [x, current] = [() => 0, times.length - 1];

  function draw(width) {
    const slot = Math.max(width - MARGIN.left - MARGIN.right, 0) / times.length;
    const span = times.at(-1) - times[0];
    x = (at) => MARGIN.left + slot / 2 + (span && ((times[at] - times[0]) / span) * slot * (times.length - 1));
    const y = (value) => {
      const share = (Math.min(Math.max(value, low), high) - low) / (high - low);
      return height - MARGIN.bottom - share * (height - MARGIN.top - MARGIN.bottom);
    };
    let labelled = -Infinity;
    fill(picture,
      levels.map((level) => [
        svg("line", { class: level ? "grid" : "zero", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(level), y2: y(level) }),
        (numbers.some(Boolean) || !level) && svg("text", { x: MARGIN.left - 8, y: y(level) + 4, "text-anchor": "end" }, format(level)),
      ]),
      times.map((time, at) => {
        if (x(at) - labelled < TICK_WIDTH || x(at) > width - 36) return null;
        labelled = x(at);
        return svg("text", { x: x(at), y: height - 6, "text-anchor": "middle" }, formatTime(time));
      }),
      series.map((one) => svg("g", { class: one.kind, style: `color: ${one.colour}` }, MARKS[one.kind](one.values, x, y, slot))),
      cursor);
  }

  function point(at) {
    current = Math.min(Math.max(at, 0), times.length - 1);
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(current));
    tip.classList.toggle("left", x(current) > plot.clientWidth / 2);
    fill(tip, h("b", {}, formatTime(times[current])), series.map((one) => h("div", {}, key(one), h("b", {}, written(one.values[current])))));
  }

  const plot = h("div", {
    class: "plot", tabindex: 0, role: "group", "aria-label": `${title}. Use the arrow keys to read it.`,
    onfocus: () => point(current),
    onkeydown: ({ key }) => point(current + (key === "ArrowRight") - (key === "ArrowLeft")),
    onpointermove({ clientX }) {
      const distances = times.map((_, at) => Math.abs(x(at) + plot.getBoundingClientRect().left - clientX));
      point(distances.indexOf(Math.min(...distances)));
    },
  }, picture, tip);
  const rows = times.map((time, at) => [formatTime(time), ...series.map(({ values }) => written(values[at]))]);
  return h("figure", {}, drawn(plot, draw), h("figcaption", {}, series.length > 1 && series.map(key),
    h("details", {}, h("summary", {}, "Table"), table(["When", ...series.map(({ name }) => name)], rows))));
}

const key = ({ name, colour, kind }) => h("span", { class: `key ${kind}`, style: `--colour: ${colour}` }, name);

/** The positions of each unbroken stretch of values. */
function stretches(values) {
  const found = [[]];
  values.forEach((value, at) => (value == null ? found.push([]) : found.at(-1).push(at)));
  return found.filter(({ length }) => length);
}

const MARKS = {
  bar: (values, x, y, slot) => values.map((value, at) => {
    const width = Math.min(slot * 0.7, 44);
    return value > 0 && svg("rect", { x: x(at) - width / 2, y: y(value), width, height: y(0) - y(value), rx: 2 });
  }),
  line: (values, x, y) => stretches(values).map((stretch) => [
    svg("polyline", { points: stretch.map((at) => [x(at), y(values[at])]).join(" ") }),
    (values.length < 16 ? stretch : stretch.slice(-1)).map((at) => svg("circle", { cx: x(at), cy: y(values[at]), r: 3 })),
  ]),
  band: (values, x, y) => stretches(values).map((stretch) => {
    const edge = (end) => stretch.map((at) => [x(at), y(values[at][end])]);
    return svg("polygon", { points: [...edge(0), ...edge(1).reverse()].join(" ") });
  }),
};

/** Round values that span the range. */
function ticks(low, high) {
  const rough = (high - low || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step) - first, 1) + 1 }, (_, at) => (first + at) * step);
}
