// Two rankings side by side, with a ribbon from each item's place in one to its place in the other.

import { exportButton } from "./api.js";
import { chip, drawn, fill, h, meter, notice, prose, svg, table } from "./dom.js";
import { cost, decimal, milliseconds, percent, plural, sentence, words } from "./format.js";

const FIRST_SHOWN = 10;
const SHOWN_AT_A_TIME = 50;
const LONGEST_VALUE = 300;
const DEEDS = { hide: "Hidden", keep: "Filtered", boost: "Boosted", bury: "Buried", limit: "Moved down", pin: "Pinned" };
const TONES = { boost: "good", pin: "accent", bury: "warn", limit: "warn" };

const textOf = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const titleOf = ({ id, fields }) =>
  textOf(fields.title ?? fields.name ?? fields.text ?? Object.values(fields).find((value) => typeof value === "string") ?? id);
const nameOf = ({ pipeline }) => pipeline.name || "Input order";
const placesOf = ({ answer }) => new Map(answer?.results.map(({ index }, at) => [index, at + 1]));

export function comparison(query, candidates, sides) {
  // A's moves count from the order sent, and B's from A.
  const asSent = new Map(candidates.map((_, index) => [index, index + 1]));
  const before = [asSent, sides[0].answer ? placesOf(sides[0]) : asSent];
  const longest = Math.max(...sides.map(({ answer }) => answer?.results.length ?? 0));
  const lists = sides.map(() => h("ol", { class: "ranking" }));
  const ribbons = svg("svg", { class: "ribbons", "aria-hidden": "true" });
  const more = h("button", { class: "more", onclick: () => show(SHOWN_AT_A_TIME) }, "Show more");
  let shown = 0;

  function show(further) {
    sides.forEach(({ answer }, side) => lists[side].append(...(answer?.results ?? []).slice(shown, shown + further)
      .map((result, at) => row(candidates[result.index], result, shown + at + 1, before[side].get(result.index), side))));
    shown += further;
    more.hidden = shown >= longest;
  }

  const board = h("div", { class: "board", onpointerover: highlight, onfocusin: highlight, onpointerleave: highlight },
    sides.map((side, at) => h("section", { class: `column side-${at}`, "aria-label": `${"AB"[at]}: ${nameOf(side)}` },
      header(side, at), lists[at], hiddenItems(side, candidates))),
    ribbons);
  show(FIRST_SHOWN);
  const draw = () => drawRibbons(ribbons, lists);
  for (const element of [board, ...lists]) drawn(element, draw);
  return [
    h("div", { class: "toolbar" }, h("p", {}, digest(query, sides)), exported(query, candidates, sides)),
    board,
    more,
  ];
}

function digest(query, sides) {
  const [a, b] = sides.map(({ answer }) => answer?.results.slice(0, FIRST_SHOWN).map(({ index }) => index));
  const about = ["For ", h("strong", {}, `“${query}”`)];
  if (!a || !b) return about;
  if (a.join() === b.join()) return [about, ", both begin with the same results in the same order."];
  const fresh = b.filter((index) => !a.includes(index)).length;
  const change = fresh ? `brings ${plural(fresh, "new item")} into the top ${b.length}` : `rearranges or trims A's top ${a.length}`;
  return [about, `, B ${change}. Open an item to see why it is there.`];
}

function header(side, at) {
  const { pipeline, answer, error } = side;
  const title = h("h2", {}, h("span", { class: `letter side-${at}` }, "AB"[at]), nameOf(side),
    h("small", {}, pipeline.name ? [...pipeline.stages, "rules"].join(" → ") : "as the search engine sent it"));
  const columns = h("span", { class: "columns" }, `relevance · move from ${at ? "A" : "input order"}`);
  if (error) return h("header", {}, title, notice("bad", prose(error.message)));
  if (!pipeline.name) return h("header", {}, title, h("p", { class: "facts" }, chip(plural(answer.meta.total, "item")), chip("no scoring"), chip("no rules")));
  const { meta } = answer;
  const troubles = meta.attempts.filter(({ outcome }) => !["ok", "cached"].includes(outcome));
  return h("header", {}, title,
    h("p", { class: "facts" },
      chip(milliseconds(meta.latency_ms)),
      chip(meta.cost_usd === 0 ? "no cost" : `cost ${cost(meta.cost_usd)}`),
      meta.provider && chip(`scored by ${meta.provider}`),
      meta.cache.hits > 0 && chip(`${percent(meta.cache.hits / (meta.cache.hits + meta.cache.misses))} cached`),
      meta.truncated > 0 && chip(`${meta.truncated} truncated`),
      meta.hidden > 0 && chip(`${meta.hidden} hidden`),
      meta.degraded && chip("degraded", "bad"),
      columns),
    troubles.map(({ provider, outcome, detail }) => notice("warn", `${provider}: ${words(outcome)}`, detail && ` (${detail})`)),
    meta.warnings.length > 0 && h("details", { class: "notice warn" }, h("summary", {}, plural(meta.warnings.length, "warning")),
      h("ul", {}, meta.warnings.map(({ message }) => h("li", {}, sentence(message))))));
}

function move(place, earlier, side) {
  const against = side ? "A" : "the input order";
  const [tone, sign, meaning] =
    earlier === undefined ? ["up", "new", "hidden in A"]
    : earlier > place ? ["up", `▲ ${earlier - place}`, `up ${earlier - place} from ${against}`]
    : earlier < place ? ["down", `▼ ${place - earlier}`, `down ${place - earlier} from ${against}`]
    : ["", "", `as in ${against}`];
  return h("span", { class: `move ${tone}`, role: "img", title: meaning, "aria-label": meaning }, sign);
}

function row(candidate, result, place, earlier, side) {
  const { fields } = candidate;
  const title = titleOf(candidate);
  const facts = [fields.brand, fields.category, typeof fields.price === "number" ? fields.price.toFixed(2) : fields.price].filter((fact) => fact != null);
  const hue = [...textOf(fields.category ?? title).slice(0, 40)].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 0);
  return h("li", { "data-index": result.index }, h("details", {},
    h("summary", {},
      h("span", { class: "place", style: `--hue: ${hue}` }, place),
      h("span", { class: "product" },
        h("b", { title, dir: "auto" }, title),
        h("span", {}, result.explanation.rules.map(({ name, action }) => chip(`${action} · ${name}`, TONES[action])),
          facts.map(textOf).join(" · ") || `id ${candidate.id}`)),
      result.relevance != null && h("span", { class: "relevance", title: "Relevance" },
        h("span", { class: "unseen" }, "relevance "), decimal(result.relevance), meter(result.relevance)),
      move(place, earlier, side)),
    story(candidate, result, place)));
}

function story({ id, fields }, { index, score, explanation }, place) {
  const steps = [
    ["Sent", index + 1, ""],
    ...explanation.stages.map((step) => [`After ${step.stage}`, step.position, decimal(step.score)]),
    ...explanation.rules.map(({ name, action }) => [`${DEEDS[action]} by rule “${name}”`, "", ""]),
    ["Served", place, decimal(score)],
  ];
  return h("div", { class: "story" }, table(["Step", "Place", "Score"], steps),
    h("dl", {}, [["id", id], ...Object.entries(fields)].map(([name, value]) =>
      [h("dt", {}, name), h("dd", {}, textOf(value).slice(0, LONGEST_VALUE))])));
}

function hiddenItems({ answer }, candidates) {
  const hidden = answer?.hidden ?? [];
  return h("footer", {},
    answer?.results.length === 0 && h("p", {}, "The rules hid every item."),
    hidden.length > 0 && h("details", { open: hidden.length <= 5 }, h("summary", {}, `${plural(hidden.length, "item")} hidden by rules`),
      h("ul", {}, hidden.map(({ index, rule }) => h("li", {}, h("span", {}, titleOf(candidates[index])), chip(rule, "bad"))))));
}

function drawRibbons(ribbons, lists) {
  const { top, width, height } = ribbons.getBoundingClientRect();
  const [left, right] = lists.map((list) => new Map([...list.children].map((item, at) => {
    const box = item.querySelector("summary").getBoundingClientRect();
    return [item.dataset.index, { at, y: box.top + box.height / 2 - top }];
  })));
  fill(ribbons, height > 0 && left.size > 0 && [...right].map(([index, to]) => {
    const from = left.get(index);
    if (!from) { // It rises from below what A shows.
      const x = width * (0.15 + (0.6 * to.at) / right.size);
      return svg("path", { d: `M${x} ${height}C${x} ${to.y} ${x} ${to.y} ${width} ${to.y}`, "data-index": index, class: "up risen" });
    }
    const d = `M0 ${from.y}C${width / 2} ${from.y} ${width / 2} ${to.y} ${width} ${to.y}`;
    return svg("path", { d, "data-index": index, class: ["down", "", "up"][Math.sign(from.at - to.at) + 1] });
  }));
}

function highlight({ target, currentTarget }) {
  const index = target.closest("[data-index]")?.dataset.index;
  for (const element of currentTarget.querySelectorAll("[data-index]")) element.classList.toggle("lit", element.dataset.index === index);
}

function exported(query, candidates, sides) {
  const header = ["query", "side", "pipeline", "position", "input_position", "id", "title", "relevance", "score", "rules", "hidden_by"];
  const rows = sides.flatMap((side, at) => [...(side.answer?.results ?? []), ...(side.answer?.hidden ?? [])].map((item, place) => [
    query, "AB"[at], nameOf(side), item.rule ? null : place + 1, item.index + 1, item.id, titleOf(candidates[item.index]),
    item.relevance, item.score, item.explanation.rules.map(({ name }) => name).join(", "), item.rule,
  ]));
  return exportButton("playground.csv", header, rows);
}
