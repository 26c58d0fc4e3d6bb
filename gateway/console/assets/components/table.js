// Tables, and their export.

import { ask } from "../core/api.js";
import { download } from "../core/files.js";
import { html } from "../core/html.js";
import { useAction } from "../core/loading.js";
import { Button } from "./basics.js";

const MOST_COLUMNS_ON_A_PHONE = 3;

/**
 * The first `texts` columns hold words, and the others numbers. Where there is no room for its
 * columns, each row becomes a block of labelled values, so that none is off the screen.
 */
export function Table({ header, rows, texts = 1 }) {
  const kind = (at) => (at < texts ? null : "number");
  const cell = (content, at) => (at
    ? html`<td class=${kind(at)}><span class="label" aria-hidden="true">${header[at]}</span>${content}</td>`
    : html`<th scope="row">${content}</th>`);
  return html`
    <div class="table" tabindex="0">
      <table class=${header.length > MOST_COLUMNS_ON_A_PHONE ? "wide" : null}>
        <thead><tr>${header.map((name, at) => html`<th scope="col" class=${kind(at)}>${name}</th>`)}</tr></thead>
        <tbody>${rows.map((row) => html`<tr>${row.map(cell)}</tr>`)}</tbody>
      </table>
    </div>`;
}

/** The gateway writes the file, since it knows how to keep formulas as text. A `path` gives a whole file. */
export function ExportButton({ filename, header, rows, path }) {
  const save = useAction(async () => download(await ask(path ?? "csv", {}, { body: path ? undefined : { header, rows }, as: "blob" }), filename));
  return html`<${Button} kind="small" busy=${save.busy} onClick=${save.run}>${save.error ? "The export failed. Try again" : "Export CSV"}<//>`;
}
