// A chart over time. Point at it, tap it or use the arrow keys for values; a table holds them too.

import { html, useState } from "../core/html.js";
import { useSize } from "../core/loading.js";
import { Card } from "./basics.js";
import { Table } from "./table.js";

const MARGIN = { top: 10, right: 12, bottom: 26, left: 58 };
const TICK_WIDTH = 100;

/**
 * Each series has a `name`, a `colour`, `values` (null for a gap) and a `kind`: "line", "bar", or
 * "band", whose values are pairs. `range` is [low, high]; by default, from zero to the highest.
 * Each of the policy's `versions` is marked at the last of the `times` before it went live.
 * `unfinished` marks the last of the `times` as not over yet. `legend` names even a single series.
 */
export function Chart({ title, times, series, format, formatTime, range, versions = [], unfinished = false, legend = false, height = 190 }) {
  const [plot, width] = useSize();
  const [pointed, setPointed] = useState(null);
  const last = times.length - 1;
  const current = Math.min(pointed ?? last, last);

  const numbers = series.flatMap(({ values }) => values.flat()).filter(Number.isFinite);
  const levels = ticks(...(range ?? [0, Math.max(...numbers, 0)]));
  const [low, high] = [levels[0], levels.at(-1)];
  const slot = Math.max(width - MARGIN.left - MARGIN.right, 0) / times.length;
  const span = times[last] - times[0];
  const x = (at) => MARGIN.left + slot / 2 + (span && ((times[at] - times[0]) / span) * slot * last);
  const y = (value) => {
    const share = (Math.min(Math.max(value, low), high) - low) / (high - low);
    return height - MARGIN.bottom - share * (height - MARGIN.top - MARGIN.bottom);
  };
  const written = (value) => (Array.isArray(value) ? value.map(format).join(" to ") : format(value));
  const wentLive = Map.groupBy(versions, ({ live_from }) => times.findLastIndex((time) => time <= Date.parse(live_from)));
  const isMarked = times.some((_, at) => wentLive.has(at));
  const noteAt = (at) => [wentLive.has(at) && describeVersions(wentLive.get(at)), unfinished && at === last && "Not over yet"].filter(Boolean).join(". ");
  const upright = (at, kind) => html`<line class=${kind} x1=${x(at)} x2=${x(at)} y1=${MARGIN.top} y2=${height - MARGIN.bottom} />`;

  function point({ clientX }) {
    const distances = times.map((_, at) => Math.abs(x(at) + plot.current.getBoundingClientRect().left - clientX));
    setPointed(distances.indexOf(Math.min(...distances)));
  }

  function step(event) {
    const next = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: last }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    setPointed(Math.max(next, 0));
  }

  let labelled = -Infinity;
  function timeLabel(time, at) {
    if (x(at) - labelled < TICK_WIDTH || x(at) > width - 36) return null;
    labelled = x(at);
    return html`<text x=${x(at)} y=${height - 6} text-anchor="middle">${formatTime(time)}</text>`;
  }

  const rows = times.map((time, at) =>
    [[formatTime(time), noteAt(at) && html` <small>${noteAt(at)}</small>`], ...series.map(({ values }) => written(values[at]))]);
  return html`
    <figure class="chart">
      <div ref=${plot} class="plot" tabindex="0" role="group" aria-label="${title}. Use the arrow keys to read it."
        onPointerDown=${point} onPointerMove=${point} onKeyDown=${step}>
        <svg height=${height} aria-hidden="true">
          ${width > 0 && last >= 0 && [
            unfinished && html`<rect class="unfinished" x=${x(last) - slot / 2} y=${MARGIN.top} width=${slot} height=${height - MARGIN.top - MARGIN.bottom} />`,
            levels.map((level) => html`
              <line class=${level ? "grid" : "zero"} x1=${MARGIN.left} x2=${width - MARGIN.right} y1=${y(level)} y2=${y(level)} />
              ${(numbers.some(Boolean) || !level) && html`<text x=${MARGIN.left - 8} y=${y(level) + 4} text-anchor="end">${format(level)}</text>`}`),
            times.map(timeLabel),
            series.map((one) => html`<g class=${one.kind} style="color: ${one.colour}">${MARKS[one.kind](one.values, x, y, slot)}</g>`),
            times.map((_, at) => wentLive.has(at) && upright(at, "version")),
            upright(current, "cursor"),
          ]}
        </svg>
        ${last >= 0 && html`<div class="tip ${x(current) > width / 2 ? "left" : ""}" role="status">
          <b>${formatTime(times[current])}</b>
          ${series.map((one) => html`<div>${key(one)}<b>${written(one.values[current])}</b></div>`)}
          ${noteAt(current)}
        </div>`}
      </div>
      <figcaption>
        ${(series.length > 1 || legend) && series.map(key)}
        ${isMarked && key({ name: "Policy change", colour: "var(--ink)", kind: "version" })}
        ${unfinished && key({ name: "Not over yet", colour: "var(--line)", kind: "area" })}
        <details><summary>Table</summary><${Table} header=${["When", ...series.map(({ name }) => name)]} rows=${rows} /></details>
      </figcaption>
    </figure>`;
}

const describeVersions = ([latest, ...others]) =>
  `Policy ${latest.version} went live${others.length ? `, after ${others.length} more` : ""}`;

const key = ({ name, colour, kind }) => html`<span class="key of-${kind}" style="--colour: ${colour}">${name}</span>`;

/** A chart in a card of its own. */
export const ChartCard = ({ lead, ...chart }) => html`<${Card} title=${chart.title} lead=${lead}><${Chart} ...${chart} /><//>`;

/** The positions of each unbroken stretch of values. */
function stretches(values) {
  const found = [[]];
  values.forEach((value, at) => (value == null ? found.push([]) : found.at(-1).push(at)));
  return found.filter(({ length }) => length);
}

const MARKS = {
  bar: (values, x, y, slot) => values.map((value, at) => {
    const width = Math.min(slot * 0.7, 44);
    return value > 0 && html`<rect x=${x(at) - width / 2} y=${y(value)} width=${width} height=${y(0) - y(value)} rx="2" />`;
  }),
  line: (values, x, y) => stretches(values).map((stretch) => [
    html`<polyline points=${stretch.map((at) => [x(at), y(values[at])]).join(" ")} />`,
    (values.length < 16 ? stretch : stretch.slice(-1)).map((at) => html`<circle cx=${x(at)} cy=${y(values[at])} r="3" />`),
  ]),
  band: (values, x, y) => stretches(values).map((stretch) => {
    const edge = (end) => stretch.map((at) => [x(at), y(values[at][end])]);
    return html`<polygon points=${[...edge(0), ...edge(1).reverse()].join(" ")} />`;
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
