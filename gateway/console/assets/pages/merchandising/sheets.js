// Importing a sheet into the draft, and exporting the draft's curations.

import { ask } from "../../core/api.js";
import { download } from "../../core/files.js";
import { plural } from "../../core/format.js";
import { html, useMemo, useState } from "../../core/html.js";
import { useLoad } from "../../core/loading.js";
import { Checkbox, FileButton, Loading, Notice, Select, Table, TextField, useDraft } from "../../components/index.js";
import { rowKey } from "./draft.js";
import { FormDialog, Refusal } from "./parts.js";
import { editableRows, useEditor } from "./store.js";
import { actionInWords, limitsInWords, searchInWords } from "./wording.js";

const ROWS_SHOWN = 8;
const ENCODINGS = [["utf-8", "Excel workbook, or CSV UTF-8"], ["cp1252", "Excel's plain CSV (Western European)"], ["utf-16", "Excel's Unicode Text"]];
const subject = ({ query, id, match, locale, category, campaign }) => JSON.stringify([id, match, ...[query, locale, category, campaign].map((text) => text?.toLowerCase())]);

/** Each way to import has a label, and says which curations give way to the sheet's. */
const MODES = {
  update: ["Add its rows, and update those for the same search, product and campaign", subject],
  campaigns: ["Replace the campaigns that it names", (row) => row.campaign ?? subject(row)],
  all: ["Replace all curations", () => "all"],
};

export function ImportDialog({ onClose }) {
  const { draft, edit, setup } = useEditor();
  const [{ file, pasted, encoding, mode }, set] = useSheetChoices();
  const read = useLoad(async (signal) => {
    if (!file && !pasted.trim()) return null;
    const sheet = await ask("merchandising/import", file ? { encoding } : {}, { body: file ?? new Blob([pasted]), signal });
    return { ...sheet, existing: await editableRows(draft, {}, signal) };
  }, [file, pasted, encoding, draft]);
  const plan = useMemo(() => read.data && planOf(read.data, MODES[mode][1]), [read.data, mode]);
  const save = () => edit([...plan.replaced.map((before) => ({ before })), ...read.data.curations.map((after) => ({ after }))], "added");
  return html`
    <${FormDialog} title="Import a sheet" submit="Add to draft" ready=${!read.busy && read.data?.curations.length > 0} onSubmit=${save} onClose=${onClose}>
      <p class="lead">It needs a heading for the search and one for the product's id. It may also have action, position, category, locale, from, until and campaign.</p>
      <div class="actions"><${FileButton} label="Choose a file" onChange=${(chosen) => set({ file: chosen, pasted: "" })} /><span>${file?.name}</span></div>
      ${file
        ? html`<${Select} label="Saved as" options=${ENCODINGS} value=${encoding} onChange=${(chosen) => set({ encoding: chosen })} />`
        : html`<${TextField} label="Or paste rows, with their headings" rows="3" value=${pasted} onChange=${(text) => set({ pasted: text })} />`}
      ${read.busy ? html`<${Loading} />` : read.error ? html`<${Refusal} error=${read.error} />` : plan && html`
        <${Select} label="What to do" options=${Object.entries(MODES).map(([name, [label]]) => [name, label])} value=${mode} onChange=${(chosen) => set({ mode: chosen })} />
        <${Notice} tone=${plan.lost ? "warn" : "accent"} role="status">
          ${plural(read.data.curations.length, "row")} read, of which ${plural(plan.fresh, "is", "are")} new or changed. ${plural(plan.lost, "curation")} will be replaced or removed.<//>
        <${Table} texts=${5} header=${["Row", "Search", "Product", "Action", "Campaign and days"]} rows=${read.data.curations.slice(0, ROWS_SHOWN).map((row, at) =>
          [read.data.rows[at], searchInWords(row), row.id, actionInWords(row), limitsInWords(row, setup.time_zone) || "Always"])} />`}
    <//>`;
}

function useSheetChoices() {
  const [choices, setChoices] = useState({ file: null, pasted: "", encoding: "utf-8", mode: "update" });
  return [choices, (changes) => setChoices((old) => ({ ...old, ...changes }))];
}

function planOf({ curations, existing }, groupOf) {
  const groups = new Set(curations.map(groupOf));
  const replaced = existing.filter((row) => groups.has(groupOf(row)));
  const notIn = (rows, others) => {
    const keys = new Set(others.map(rowKey));
    return rows.filter((row) => !keys.has(rowKey(row))).length;
  };
  return { replaced, fresh: notIn(curations, replaced), lost: notIn(replaced, curations) };
}

export function ExportDialog({ onClose }) {
  const { draft } = useEditor();
  const [values, set] = useDraft({ format: "xlsx", with_files: false });
  const save = async () => download(await ask("merchandising/export", {}, { body: { ...draft, ...values }, as: "blob" }), `curations.${values.format}`);
  return html`
    <${FormDialog} title="Export all curations" submit="Download" onSubmit=${save} onClose=${onClose}>
      <p class="lead">The sheet includes your draft's changes. You can edit it, and import it again.</p>
      <${Select} label="Format" options=${[["xlsx", "Excel workbook, which keeps ids such as 00123"], ["csv", "CSV"]]} value=${values.format} onChange=${(format) => set({ format })} />
      <${Checkbox} label="Also those in the engineers' files (importing these would repeat them)" checked=${values.with_files} onChange=${(on) => set({ with_files: on })} />
    <//>`;
}
