// Choosing a file or pasting rows, with a preview in which to correct how they are read.

import { ask } from "../../core/api.js";
import { keepFile, keptFile } from "../../core/files.js";
import { plural, sentence } from "../../core/format.js";
import { html, useEffect, useState } from "../../core/html.js";
import { useAction, useLoad } from "../../core/loading.js";
import { Button, Checkbox, Dialog, Failure, FileButton, Loaded, Notice, Select, Table, TextField } from "../../components/index.js";

const MAX_BYTES = 4 * 2 ** 20;
const PREVIEWED_FIELDS = 3;
const LONGEST_CELL = 80;
const TYPING_PAUSE_MS = 250;
const PASTED = "pasted text";
const SAMPLE = "id,title,price\nsku-1,Red school backpack,39\nsku-2,Blue suitcase,89\nsku-3,Red wine glass,12";
const SEPARATORS = [[",", "Commas"], [";", "Semicolons"], ["\t", "Tabs"], ["|", "Bars"], ["", "Nothing: one title a line"]];
const ENCODINGS = [
  ["utf-8", "UTF-8"], ["cp1252", "Western European (Windows)"], ["utf-16", "UTF-16"], ["mac_roman", "Western European (Mac)"],
  ["cp1250", "Central European"], ["cp1257", "Baltic"], ["cp1251", "Cyrillic"], ["cp1253", "Greek"], ["cp1254", "Turkish"],
  ["cp1255", "Hebrew"], ["cp1256", "Arabic"], ["cp874", "Thai"], ["cp932", "Japanese"], ["cp949", "Korean"],
  ["gb18030", "Simplified Chinese"], ["cp950", "Traditional Chinese"],
];

const choicesIn = (read) => Object.fromEntries(new URLSearchParams(read));

async function readUpload(file, choices, signal) {
  if (file.size > MAX_BYTES) return { chosen: {}, problem: "The file is larger than 4 MB; zip it, or keep fewer rows or columns." };
  return ask("upload", choices, { body: file, signal });
}

/** `read` holds the choices that were made in the preview, as a query string. */
export async function readKeptUpload(id, read, signal) {
  const file = await keptFile(id);
  if (!file) throw new Error("This address names an upload that is not in this browser. Upload the file again, or choose other products.");
  const upload = await readUpload(file, choicesIn(read), signal);
  if (upload.problem) throw new Error(sentence(upload.problem));
  return { ...upload, filename: file.name };
}

export function UploadDialog({ upload, read, onUse, onClose }) {
  const [{ file, choices, text }, setSource] = useState({ choices: {}, text: "" });
  const paste = (typed) => setSource({ text: typed, choices: {}, file: typed.trim() && new File([typed], PASTED) });
  useEffect(() => {
    keptFile(upload).then(async (kept) => {
      const again = kept && { file: kept, choices: choicesIn(read), text: kept.name === PASTED ? await kept.text() : "" };
      if (again) setSource((now) => (now.file ? now : again));
    });
  }, []);
  const preview = useLoad(async (signal) => {
    if (text) await new Promise((resume) => setTimeout(resume, TYPING_PAUSE_MS));
    return file ? readUpload(file, choices, signal) : null;
  }, [file, choices]);
  const use = useAction(async () => {
    const { problem, query } = await readUpload(file, choices);
    if (!problem) onUse({ upload: await keepFile(file), read: String(new URLSearchParams(choices)), ...(query && { query }) });
  });
  return html`
    <${Dialog} title="Your own products" onClose=${onClose} actions=${html`
      <${Button} kind="primary" disabled=${!file || Boolean(preview.data?.problem)} busy=${use.busy} onClick=${use.run}>Use these products<//>`}>
      <div class="actions">
        <${FileButton} label="Upload a file" onChange=${(chosen) => setSource({ file: chosen, choices: {}, text: "" })} />
        <small>${file && !text ? file.name : "CSV, Excel or JSON, up to 10,000 products"}</small>
      </div>
      <${TextField} label="Or paste rows from a spreadsheet, JSON, or one title a line" rows="4" placeholder=${SAMPLE} value=${text} onChange=${paste} />
      <${Loaded} of=${preview}>${(data) => data && html`
        <${Choices} upload=${data} pending=${preview.busy && choices} isPasted=${Boolean(text)} onChange=${(changes) => setSource({ file, text, choices: { ...choices, ...changes } })} />
        ${data.problem ? html`<${Notice} tone="bad">${sentence(data.problem)}<//>` : html`<${Preview} upload=${data} />`}`}<//>
      ${use.error && html`<${Failure} error=${use.error} onRetry=${use.run} />`}
    <//>`;
}

function Choices({ upload, pending, isPasted, onChange }) {
  const { worksheets = [], opening = [], columns = [] } = upload;
  const chosen = { ...upload.chosen, ...pending };
  const select = (name, label, options) => html`
    <${Select} key=${name} label=${label} options=${options} value=${String(chosen[name] ?? "")} onChange=${(value) => onChange({ [name]: value })} />`;
  const lines = opening.flatMap((line, at) => (line ? [[String(at + 1), `Line ${at + 1}: ${line}`]] : []));
  return html`
    <div class="fields">
      ${chosen.encoding && !isPasted && select("encoding", "Encoding", ENCODINGS)}
      ${worksheets.length > 1 && select("worksheet", "Worksheet", worksheets)}
      ${chosen.separator != null && select("separator", "Columns are separated by", SEPARATORS)}
      ${chosen.header != null && select("header", "Headings", [["0", "None: every line is a product"], ...lines])}
      ${columns.length > 1 && select("title", "Title column", columns)}
      ${columns.length > 1 && select("id", "Id column", [["", chosen.header == null ? "As in the file" : "None: number the rows"], ...columns])}
    </div>
    ${chosen.retrieve != null && html`<${Checkbox} checked=${String(chosen.retrieve) === "true"} onChange=${(retrieve) => onChange({ retrieve })}
      label="Search these first, as a catalogue. Untick it for the results of one search." />`}`;
}

function Preview({ upload: { candidates, preview, title_field, chosen, left_out } }) {
  const names = Object.keys(preview[0].fields).slice(0, PREVIEWED_FIELDS);
  const rows = preview.map(({ title, id, fields }) =>
    [title, id, ...names.map((name) => fields[name] ?? "")].map((text) => text.slice(0, LONGEST_CELL)));
  const renamed = title_field && title_field.toLowerCase() !== chosen.title.toLowerCase() && ` “${chosen.title}” is sent as the field “${title_field}”.`;
  return html`
    <div>
      <p class="lead" role="status">${plural(candidates.length, "product")}.${renamed}</p>
      <${Table} header=${["Title", "Id", ...names]} rows=${rows} texts=${2 + names.length} />
    </div>
    ${left_out.length > 0 && html`<${Notice} tone="warn">
      Left out as notes, units or totals: ${left_out.length > 1 ? "lines" : "line"} ${left_out.slice(0, 20).join(", ")}${left_out.length > 20 && ` and ${left_out.length - 20} more`}.<//>`}`;
}
