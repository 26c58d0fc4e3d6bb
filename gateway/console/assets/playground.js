// The playground's form: a query, a shopper, products, and two pipelines.

import { ask } from "./api.js";
import { comparison } from "./comparison.js";
import { emptyState, fill, h, heading, loader, notice, prose, select } from "./dom.js";
import { plural } from "./format.js";

const SUGGESTIONS = [
  { query: "birthday gift for a teenager" },
  { query: "something to keep coffee hot" },
  { query: "red wine" },
  { query: "red backpack for school", context: "teenager; likes beauty and fashion", user: "age: 16\nbalance: 50" },
];
const INPUT_ORDER = { name: "", stages: [], free: true };

/** What has been typed, by tenant. It outlasts a visit to another page. */
const drafts = new Map();

export async function playground(tenant) {
  const demo = (await ask("catalogue", { tenant: tenant.name })).candidates;
  if (!drafts.has(tenant.name)) {
    const typed = { context: "", user: "", request: "", locale: "", pasted: "", ...SUGGESTIONS[0] };
    drafts.set(tenant.name, { ...typed, sides: ["", "default"], own: null });
  }
  const draft = drafts.get(tenant.name);
  const pipelines = [INPUT_ORDER, ...tenant.pipelines];
  const chosen = () => draft.sides.map((name) => pipelines.find((one) => one.name === name) ?? INPUT_ORDER);
  const results = h("div", { class: "results" });
  const status = h("p", { class: "unseen", role: "status" });
  const load = loader(results);

  const compare = () => load(async () => {
    if (draft.unread) await products.use(draft.pasted);
    const candidates = draft.own ?? demo;
    const request = requestOf(draft, candidates);
    const sides = [];
    // One after the other, so that neither slows the other down.
    for (const pipeline of chosen()) {
      const body = JSON.stringify({ ...request, pipeline: pipeline.name || null });
      const outcome = await ask("rank", { tenant: tenant.name }, body).then((answer) => ({ answer }), (error) => ({ error }));
      sides.push({ pipeline, ...outcome });
    }
    fill(status, `Compared for ${request.query}`);
    return comparison(request.query, candidates, sides);
  });

  /** Only a press of Compare or of a suggestion may spend money. */
  function compareIfFree() {
    if (chosen().every(({ free }) => free)) return compare();
    return load(async () => h("div", { class: "card" }, emptyState("Press Compare when you are ready",
      "One of these pipelines calls a paid provider, so it does not run by itself. Each run counts against the budgets.")));
  }

  const inputs = {};
  const input = (tag, name, attributes) => {
    inputs[name] = h(tag, { ...attributes, oninput: ({ target }) => (draft[name] = target.value) });
    return Object.assign(inputs[name], { value: draft[name] });
  };
  const set = (values) => Object.entries(values).forEach(([name, value]) => (inputs[name].value = draft[name] = value));
  const shopper = shopperFields(input);
  shopper.open = Boolean(draft.context || draft.user || draft.request || draft.locale);
  const suggestions = h("div", { class: "suggestions", hidden: Boolean(draft.own) }, h("span", {}, "Try"),
    SUGGESTIONS.map((suggestion) => h("button", {
      type: "button",
      onclick() {
        set(suggestion);
        shopper.open ||= Boolean(suggestion.context);
        compare();
      },
    }, suggestion.query)));
  const products = productFields(tenant, draft, demo, input, (query) => {
    if (query) set({ query });
    suggestions.hidden = Boolean(draft.own);
  }, compareIfFree);
  const options = pipelines.map(({ name, free }) => [name, name ? `${name}${free ? "" : " (paid)"}` : "input order"]);
  const picker = (letter, at) => h("label", { class: "picker" },
    h("span", { class: `letter side-${at}` }, h("span", { class: "unseen" }, "Pipeline "), letter),
    select(options, draft.sides[at], (name) => {
      draft.sides[at] = name;
      compareIfFree();
    }));

  const form = h("form", { class: "card ask", onsubmit: (event) => (event.preventDefault(), compare()) },
    h("div", { class: "search" },
      input("input", "query", { type: "search", "aria-label": "Query", placeholder: "What would a shopper type?", dir: "auto" }),
      picker("A", 0), picker("B", 1), h("button", { class: "primary" }, "Compare")),
    suggestions,
    h("div", { class: "extras" }, shopper, products.element));
  compareIfFree();
  return [heading("Playground", "See how two pipelines rank one search, and why. These runs never reach shoppers, experiments or learning."), form, status, results];
}

function shopperFields(input) {
  return h("details", {}, h("summary", {}, "Shopper and context"), h("div", { class: "fields" },
    h("label", {}, "What the shopper is like", input("input", "context", { placeholder: "teenager; likes football" })),
    h("label", {}, "Locale", input("input", "locale", { placeholder: "en-GB" })),
    h("label", {}, "Shopper's attributes", input("textarea", "user", { rows: 2, placeholder: "age: 16\nbalance: 50" })),
    h("label", {}, "Request's attributes", input("textarea", "request", { rows: 2, placeholder: "page: search" }))));
}

function productFields(tenant, draft, demo, input, changed, onChosen) {
  const [summary, problem] = [h("summary"), h("div")];
  const summarise = () => fill(summary, "Products: ", draft.own ? `your own ${draft.own.length}` : `the demo catalogue of ${plural(demo.length, "item")}`);

  async function use(saved) {
    const read = saved === null ? {} : await ask("candidates", { tenant: tenant.name }, saved);
    Object.assign(draft, { own: read.candidates ?? null, unread: false });
    fill(problem);
    summarise();
    changed(read.query);
  }

  const choose = (saved) => use(saved).then(onChosen, (error) => fill(problem, notice("bad", prose(error.message))));
  const upload = async ({ target }) => {
    if (target.files[0]) await choose(target.files[0]);
    target.value = "";
  };
  // Someone who pastes and then presses Compare means what they pasted.
  const oninput = ({ target }) => (draft.unread = target.value.trim() !== "");
  const element = h("details", {}, summarise(), h("div", { class: "fields single" },
    h("label", { oninput }, "Paste rows from a spreadsheet, JSON, or one title a line",
      input("textarea", "pasted", { rows: 4, placeholder: "id,title,price\nsku-1,Red school backpack,39" })),
    h("div", { class: "actions" },
      h("button", { type: "button", onclick: () => choose(draft.pasted) }, "Use these"),
      h("label", { class: "button" }, "Upload a file", h("input", { type: "file", class: "unseen", onchange: upload })),
      h("button", { type: "button", class: "plain", onclick: () => choose(null) }, "Use the demo catalogue")),
    problem));
  return { element, use };
}

function requestOf({ query, locale, context, user, request }, candidates) {
  return {
    query,
    candidates,
    locale: locale.trim() || null,
    attributes: attributesOf(request, "Request's attributes"),
    user: { context, attributes: attributesOf(user, "Shopper's attributes") },
  };
}

/** A JSON object, or a `name: value` on each line. */
function attributesOf(text, label) {
  const parsed = (written) => {
    try {
      return JSON.parse(written);
    } catch {
      return written;
    }
  };
  if (parsed(text)?.constructor === Object) return parsed(text);
  return Object.fromEntries(text.split("\n").filter((line) => line.trim()).map((line) => {
    const [, name, value] = line.match(/^\s*([^:={]+?)\s*[:=]\s*(.*?)\s*$/) ?? [];
    if (!name) throw new Error(`${label}: write "${line.trim()}" as \`name: value\`, one on each line, or give a JSON object.`);
    return [name, parsed(value)];
  }));
}
