// What differs between two versions, or between a version and the draft.

import { count, plural } from "../../core/format.js";
import { html } from "../../core/html.js";
import { Chip } from "../../components/index.js";
import { useEditor } from "./store.js";
import { IN_WORDS } from "./wording.js";

const NOUNS = { curations: "curation", rules: "rule" };

/** Takes the counts for `curations` and for `rules`. It is empty if there are none. */
export const countsInWords = (counts) => Object.entries(NOUNS).flatMap(([kind, noun]) =>
  ["added", "changed", "removed"].filter((how) => counts[kind][how]).map((how) => `${plural(counts[kind][how], noun)} ${how}`)).join(", ");

export const differenceInWords = ({ curations, rules }) =>
  countsInWords({ curations: curations.counts, rules: rules.counts }) || (curations.reordered || rules.reordered ? "a new order" : "");

export function Difference({ difference }) {
  const zone = useEditor().setup.time_zone;
  const lines = Object.keys(NOUNS).flatMap((kind) => {
    const { added, changed, removed, counts, reordered } = difference[kind];
    const said = (row) => IN_WORDS[kind](row, zone);
    const more = counts.added + counts.changed + counts.removed - added.length - changed.length - removed.length;
    return [
      ...added.map((row) => html`<li><${Chip} tone="good">Added<//>${said(row)}</li>`),
      ...changed.map(({ before, after }) => html`<li><${Chip} tone="accent">Changed<//>${said(after)}<br /><small>Was: ${said(before)}</small></li>`),
      ...removed.map((row) => html`<li><${Chip} tone="bad">Removed<//>${said(row)}</li>`),
      more > 0 && html`<li>And ${count(more)} more ${kind}.</li>`,
      reordered && html`<li>The ${kind} are in a new order. Of two pins on one position, the first wins.</li>`,
    ].filter(Boolean);
  });
  return lines.length ? html`<ul class="lines scrolling" tabindex="0" aria-label="Changes">${lines}</ul>` : html`<p>Nothing differs.</p>`;
}
