// Two rankings side by side, with a ribbon from each item's place in one to its place in the other.

import { cost, count, milliseconds, percent, plural, sentence, words } from "../../core/format.js";
import { html, useLayoutEffect, useState } from "../../core/html.js";
import { useSize } from "../../core/loading.js";
import { Button, Chip, ExportButton, Notice } from "../../components/index.js";
import { Result } from "./result.js";

const FIRST_SHOWN = 10;
const SHOWN_AT_A_TIME = 50;

const nameOf = ({ pipeline }) => pipeline.name || "Input order";
const placesOf = ({ answer }) => new Map(answer.results.map(({ index }, at) => [index, at + 1]));
const unscoredIn = ({ results }) => results.filter(({ relevance }) => relevance == null).length;

export function Comparison({ search: { request: { query, candidates }, titles }, sides }) {
  const [more, setMore] = useState({ sides, count: 0 });
  const shown = FIRST_SHOWN + (more.sides === sides ? more.count : 0);
  const [lit, setLit] = useState(null);
  const [board, width, height] = useSize();
  const [ribbons, setRibbons] = useState([]);
  const measure = () => void (board.current && setRibbons(measureRibbons(board.current)));
  useLayoutEffect(measure, [sides, shown, width, height]);

  // A's moves count from the order sent, and B's from A.
  const asSent = new Map(candidates.map((_, index) => [index, index + 1]));
  const before = [asSent, sides[0].answer ? placesOf(sides[0]) : asSent];
  const highlight = ({ target }) => setLit(Number(target.closest("[data-index]")?.dataset.index ?? NaN));
  return html`
    <div class="toolbar"><p>${digest(query, sides)}</p><${ExportButton} filename="playground.csv" ...${exported(query, titles, sides)} /></div>
    <div class="board" ref=${board} onPointerOver=${highlight} onFocusIn=${highlight} onPointerLeave=${() => setLit(null)}>
      ${sides.map((side, at) => html`
        <section class="column side-${at}" aria-label="${"AB"[at]}: ${nameOf(side)}">
          <${Header} side=${side} at=${at} />
          <ol class="ranking">
            ${side.answer?.results.slice(0, shown).map((result, place) => html`
              <${Result} key=${`${query} ${result.index}`} result=${result} candidate=${candidates[result.index]} title=${titles[result.index]}
                place=${place + 1} earlier=${before[at].get(result.index)} side=${at} lit=${lit === result.index}
                wasScoring=${Boolean(side.answer.meta.provider)} onToggle=${measure} />`)}
          </ol>
          <footer>${side.answer && html`<${Hidden} answer=${side.answer} titles=${titles} />`}</footer>
        </section>`)}
      <svg class="ribbons" aria-hidden="true">
        ${ribbons.map(({ index, d, kind }) => html`<path d=${d} data-index=${index} class="${kind} ${index === lit ? "lit" : ""}" />`)}
      </svg>
    </div>
    ${sides.some(({ answer }) => answer?.results.length > shown) && html`
      <${Button} kind="more" onClick=${() => setMore({ sides, count: shown - FIRST_SHOWN + SHOWN_AT_A_TIME })}>Show more<//>`}`;
}

function digest(query, sides) {
  const [a, b] = sides.map(({ answer }) => answer?.results.slice(0, FIRST_SHOWN).map(({ index }) => index));
  const about = html`For <strong>“${query}”</strong>`;
  if (!a || !b) return about;
  if (!a.length && !b.length) return [about, ", there are no results."];
  if (a.join() === b.join()) return [about, ", both begin with the same results in the same order."];
  const fresh = b.filter((index) => !a.includes(index)).length;
  const change = fresh ? `brings ${plural(fresh, "new item")} into the top ${b.length}` : `rearranges or trims A's top ${a.length}`;
  return [about, `, B ${change}. Open an item to see why it is there.`];
}

function Header({ side, at }) {
  const { pipeline, answer, error } = side;
  return html`
    <header>
      <h2>
        <span class="letter side-${at}">${"AB"[at]}</span>${nameOf(side)}
        <small>${pipeline.name ? [...pipeline.stages, "rules"].join(" → ") : "as the search found them"}</small>
      </h2>
      ${error ? html`<${Notice} tone="bad">${error.message}<//>`
        : pipeline.name ? html`<${Facts} answer=${answer} at=${at} />`
        : html`<p class="facts">${[plural(answer.meta.total, "item"), "no scoring", "no rules"].map((fact) => html`<${Chip}>${fact}<//>`)}</p>`}
    </header>`;
}

function Facts({ answer, at }) {
  const { meta } = answer;
  const facts = [
    [milliseconds(meta.latency_ms)],
    [meta.cost_usd === 0 ? "no cost" : `cost ${cost(meta.cost_usd)}`],
    meta.provider && [`scored by ${meta.provider}`],
    meta.degraded && ["degraded", "bad"],
    meta.provider && unscoredIn(answer) > 0 && [`${count(unscoredIn(answer))} not scored`, "warn"],
    meta.cache.hits > 0 && [`${percent(meta.cache.hits / (meta.cache.hits + meta.cache.misses))} cached`],
    meta.truncated > 0 && [`${meta.truncated} truncated`],
    meta.hidden > 0 && [`${meta.hidden} hidden`],
  ];
  const troubles = meta.attempts.filter(({ outcome }) => !["ok", "cached"].includes(outcome));
  return html`
    <p class="facts">
      ${facts.filter(Boolean).map(([text, tone]) => html`<${Chip} tone=${tone}>${text}<//>`)}
      <span class="columns">relevance · move from ${at ? "A" : "input order"}</span>
    </p>
    ${troubles.map(({ provider, outcome, detail }) => html`<${Notice} tone="warn">${provider}: ${words(outcome)}${detail && ` (${detail})`}<//>`)}
    ${meta.warnings.length > 0 && html`<${Notice} tone="warn">
      <details><summary>${plural(meta.warnings.length, "warning")}</summary><ul>${meta.warnings.map(({ message }) => html`<li>${sentence(message)}</li>`)}</ul></details>
    <//>`}`;
}

function Hidden({ answer: { results, hidden = [] }, titles }) {
  return hidden.length > 0 && html`
    ${results.length === 0 && html`<p>The rules hid every item.</p>`}
    <details open=${hidden.length <= 5}>
      <summary>${plural(hidden.length, "item")} hidden by rules</summary>
      <ul tabindex="0">${hidden.map(({ index, rule }) => html`<li><span>${titles[index]}</span><${Chip} tone="bad">${rule}<//></li>`)}</ul>
    </details>`;
}

function measureRibbons(board) {
  const { top, width, height } = board.querySelector(".ribbons").getBoundingClientRect();
  const [left, right] = [...board.querySelectorAll(".ranking")].map((list) => new Map([...list.children].map((item, at) => {
    const box = item.querySelector("summary").getBoundingClientRect();
    return [Number(item.dataset.index), { at, y: box.top + box.height / 2 - top }];
  })));
  if (!height || !left.size) return [];
  return [...right].map(([index, to]) => {
    const from = left.get(index);
    if (!from) { // It rises from below what A shows.
      const x = width * (0.15 + (0.6 * to.at) / right.size);
      return { index, d: `M${x} ${height}C${x} ${to.y} ${x} ${to.y} ${width} ${to.y}`, kind: "up risen" };
    }
    const d = `M0 ${from.y}C${width / 2} ${from.y} ${width / 2} ${to.y} ${width} ${to.y}`;
    return { index, d, kind: ["down", "", "up"][Math.sign(from.at - to.at) + 1] };
  });
}

function exported(query, titles, sides) {
  const header = ["query", "side", "pipeline", "position", "input_position", "id", "title", "relevance", "score", "rules", "hidden_by"];
  const rows = sides.flatMap((side, at) => [...(side.answer?.results ?? []), ...(side.answer?.hidden ?? [])].map((item, place) => [
    query, "AB"[at], nameOf(side), item.rule ? null : place + 1, item.index + 1, item.id, titles[item.index],
    item.relevance, item.relevance == null ? null : item.score, item.explanation.rules.map(({ name, displaced }) => (displaced ? `displaced by ${name}` : name)).join(", "), item.rule,
  ]));
  return { header, rows };
}
