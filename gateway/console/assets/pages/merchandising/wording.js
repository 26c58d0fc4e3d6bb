// Curations, rules and conditions in a merchandiser's words.

import { words } from "../../core/format.js";
import { readCondition } from "./cel.js";
import { periodInWords } from "./times.js";

export const OPERATORS = {
  is: "is", is_not: "is not", one_of: "is one of", none_of: "is none of", contains: "contains", includes: "includes",
  excludes: "does not include", less_than: "is less than", at_most: "is at most", more_than: "is more than",
  at_least: "is at least", before: "is before", after: "is after", is_set: "is filled in", is_not_set: "is missing",
};
export const SUBJECTS = { query: "the search", locale: "the locale", attributes: "the page's", "user.attributes": "the shopper's" };
export const TONES = { pin: "accent", boost: "good", bury: "warn", hide: "bad", keep: "bad" };

const listed = (parts) => parts.filter(Boolean).join(" · ");
const valueInWords = (value) => (typeof value === "boolean" ? (value ? "yes" : "no") : typeof value === "string" ? `“${value}”` : value);

export function conditionInWords(cel) {
  const built = readCondition(cel);
  return !built ? cel : built.clauses.map(({ of, path, operator, value }) =>
    [SUBJECTS[of], words(path.join(" ")), OPERATORS[operator], [value ?? []].flat().map(valueInWords).join(", ")].filter(Boolean).join(" "),
  ).join(built.match === "all" ? " and " : " or ");
}

export const searchInWords = ({ query, category, match }) =>
  [query && `${match === "contains" ? "containing " : ""}“${query}”`, category && `${query ? "in " : "category "}${category}`].filter(Boolean).join(" ");

export const actionInWords = ({ action, position, by }) =>
  ({ pin: position ? `Pin at ${position}` : "Pin at the top", hide: "Hide", boost: `Boost ×${by ?? 2}`, bury: "Bury" })[action];

export const limitsInWords = (row, zone) => listed([row.campaign, periodInWords(row, zone), row.locale && `${row.locale} only`]);

export const curationInWords = (row, zone) => listed([`${actionInWords(row)}: ${row.id}, for ${searchInWords(row)}`, limitsInWords(row, zone)]);

export function ruleEffectInWords(rule) {
  const products = rule.where ? `products where ${conditionInWords(rule.where)}` : "products";
  const effect = {
    hide: () => `Hide ${products}`,
    keep: () => `Show only ${products}`,
    boost: () => `Boost ×${rule.by} ${products}`,
    bury: () => `Bury ${products}`,
    collapse: () => `Show one for each ${words(rule.field)}${rule.where ? `, of ${products}` : ""}`,
    limit: () => `Show at most ${rule.at_most} for each ${words(rule.field)} in the top ${rule.within ?? 10}${rule.where ? `, of ${products}` : ""}`,
    pin: () => (rule.positions ? `Fill positions ${[rule.positions].flat().join(", ")} with ${products}` : `Pin ${[rule.ids ?? rule.id].flat().join(", ")} at ${rule.position}`),
  }[rule.action]();
  return rule.when ? `${effect}, when ${conditionInWords(rule.when)}` : effect;
}

export const ruleInWords = (rule, zone) => listed([(rule.name ? `${rule.name}: ` : "") + ruleEffectInWords(rule), limitsInWords(rule, zone)]);

export const IN_WORDS = { curations: curationInWords, rules: ruleInWords };

/** What a rule or a curation did to a product. */
export function reasonInWords({ action, origin, name, written }) {
  const done = { pin: "Pinned", hide: "Hidden", keep: "Hidden", boost: "Boosted", bury: "Buried", collapse: "Grouped", limit: "Limited" }[action] ?? action;
  return origin === "curations" ? listed([done, written.campaign]) : `${done} by ${name}`;
}
