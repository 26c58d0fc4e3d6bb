// Building blocks. Strings only ever become text nodes, so users' markup stays text.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") element.style.cssText = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export const h = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** The gateway's messages put code between backticks. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));

export const chip = (text, tone = "") => h("span", { class: `chip ${tone}` }, text);

export const notice = (tone, ...content) =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : null }, content);

export const heading = (title, lead, ...controls) =>
  h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), h("p", {}, lead)), controls);

export const card = (title, lead, ...content) =>
  h("section", { class: "card" }, h("h2", {}, title), lead && h("p", { class: "lead" }, prose(lead)), content);

export const emptyState = (title, advice, example) =>
  h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, prose(advice)), example && h("pre", {}, example));

export const loading = () => h("p", { class: "loading", role: "status" }, "Loading…");

/** Each figure is a label, a value and a note. */
export const tiles = (...figures) =>
  h("dl", { class: "tiles" }, figures.map(([label, value, note]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, h("b", {}, value), h("span", {}, note)))));

export function meter(share, tone = "") {
  const width = `width: ${100 * Math.min(Math.max(share, 0), 1)}%`;
  return h("span", { class: `meter ${tone}`, "aria-hidden": "true" }, h("span", { style: width }));
}

/** The first `texts` columns hold words, and the others numbers. */
export function table(header, rows, texts = 1) {
  const cell = (tag, content, at, scope) => h(tag, { scope, class: at < texts ? null : "number" }, content);
  return h("div", { class: "scroll", tabindex: 0 }, h("table", {},
    h("thead", {}, h("tr", {}, header.map((name, at) => cell("th", name, at, "col")))),
    h("tbody", {}, rows.map((row) =>
      h("tr", {}, row.map((content, at) => (at ? cell("td", content, at) : cell("th", content, at, "row"))))))));
}

/** Each option is a value and its label. */
export function select(options, chosen, onchange) {
  return h("select", { onchange: (event) => onchange(event.target.value) },
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));
}

/** Calls `draw` with the element's width, now and whenever its size changes. */
export function drawn(element, draw) {
  new ResizeObserver(() => element.clientWidth && requestAnimationFrame(() => draw(element.clientWidth))).observe(element);
  return element;
}

/** Gives a function that fills the element with what `load` brings. Only the latest call counts. */
export function loader(element) {
  let latest;
  return async (load) => {
    const turn = (latest = Symbol());
    if (!element.hasChildNodes()) fill(element, loading());
    element.setAttribute("aria-busy", "true");
    const content = await load().catch((error) => notice("bad", prose(error.message)));
    if (turn === latest) fill(element, content).removeAttribute("aria-busy");
  };
}
