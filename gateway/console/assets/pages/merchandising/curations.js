// The list of all curations, with their flags. The gateway searches it, and sends one page.

import { href, useAddress } from "../../core/address.js";
import { ask } from "../../core/api.js";
import { count, plural, sentence } from "../../core/format.js";
import { html, useState } from "../../core/html.js";
import { useLoad } from "../../core/loading.js";
import { Button, Card, Chip, Empty, Form, Loaded, Select, Table, TextField, useDraft } from "../../components/index.js";
import { CurationDialog, RemoveDialog, RescheduleDialog } from "./curation_forms.js";
import { Pager } from "./parts.js";
import { ExportDialog, ImportDialog } from "./sheets.js";
import { useEditor } from "./store.js";
import { isRunning, localTime } from "./times.js";
import { actionInWords, limitsInWords, searchInWords, TONES } from "./wording.js";

const PAGE = 50;
export const FLAGS = { conflict: "Conflict", expired: "Expired", missing: "Does not arrive", duplicate: "Duplicate", several: "Several searches in one" };

export function Curations() {
  const { draft, edit, setup } = useEditor();
  const [{ find, flag, of, offset }, go] = useAddress({ find: "", flag: "", of: "", offset: "0" });
  const [typed, setTyped] = useDraft({ find });
  const [dialog, setDialog] = useState(null);
  const filter = { search: find, flag: flag || null, campaign: of || null };
  const listing = useLoad(async (signal) => {
    const page = await ask("merchandising/curations", {}, { body: { ...draft, ...filter, offset: Number(offset), limit: PAGE }, signal });
    if (!page.curations.length && offset !== "0") go({ offset: "0" }, { replace: true });
    return { ...page, draft };
  }, [draft, find, flag, of, offset]);
  const { flags = {}, campaigns = {} } = listing.data ?? {};
  const narrow = (changes) => go({ find: typed.find.trim(), ...changes, offset: "0" });
  const open = (View, given) => () => setDialog({ View, given });
  const remove = (before) => listing.data.draft === draft && edit([{ before }]);
  return html`
    <${Card} class="stack">
      <div class="actions">
        <h2>Curations</h2>
        <${Button} onClick=${open(CurationDialog)}>Add…<//><${Button} onClick=${open(ImportDialog)}>Import…<//><${Button} onClick=${open(ExportDialog)}>Export…<//>
      </div>
      <${Form} class="bar" role="search" onSubmit=${() => narrow()}>
        <${TextField} label="Search, product id or category" type="search" value=${typed.find} onChange=${(text) => setTyped({ find: text })} />
        <${Select} label="Campaign" value=${of} onChange=${(name) => narrow({ of: name })} options=${[["", "Any"], ...new Set([...Object.keys(campaigns), of].filter(Boolean))]} />
        <${Select} label="Flag" value=${flag} onChange=${(kind) => narrow({ flag: kind })}
          options=${[["", "All curations"], ["any", "All with a flag"], ...Object.entries(FLAGS).map(([kind, text]) => [kind, `${text} (${count(flags[kind] ?? 0)})`])]} />
        <${Button} type="submit">Find<//>
      <//>
      <${Loaded} of=${listing}>${({ total, matching, curations }) => (!total
        ? html`<${Empty} title="There are no curations yet" advice="Arrange a search's results, or import a sheet with a column for the search and one for the product's id." />`
        : html`
          <div class="actions">
            <p role="status">${matching < total && `${count(matching)} of `}${plural(total, "curation")}</p>
            ${Object.entries(flags).map(([kind, rows]) => html`<${Chip} tone="warn">${FLAGS[kind]}: ${count(rows)}<//>`)}
            ${matching > 0 && (find || flag || of) && html`
              <${Button} kind="small" onClick=${open(RescheduleDialog, { filter })}>Reschedule these…<//>
              <${Button} kind="small" onClick=${open(RemoveDialog, { filter })}>Remove these…<//>`}
          </div>
          ${matching > 0 && html`<${Table} texts=${5} header=${["Search", "Product", "Action", "Campaign and days", "Flags", "Change"]}
            rows=${curations.map((one) => cells(one, setup.time_zone, open(CurationDialog, { before: one.curation }), () => remove(one.curation)))} />`}
          <${Pager} offset=${Number(offset)} size=${PAGE} total=${matching} onChange=${(to) => go({ offset: String(to) })} />`)}<//>
    <//>
    ${dialog && html`<${dialog.View} ...${dialog.given} onClose=${() => setDialog(null)} />`}`;
}

function cells({ curation, file, row, flags }, zone, onEdit, onRemove) {
  const { query, category, locale, id, action } = curation;
  const at = isRunning({ from: curation.from }, Date.now(), zone) ? null : localTime(curation.from, zone);
  const about = `${id} for ${searchInWords(curation)}`;
  return [
    html`<a dir="auto" href=${href("merchandising", { query: query || null, category, locale, at })}>${searchInWords(curation)}</a> <small>row ${row}</small>
      ${query && html` <a href=${href("query", { query })} aria-label="Figures for ${query}"><small>figures</small></a>`}`,
    id,
    html`<${Chip} tone=${TONES[action]}>${actionInWords(curation)}<//>`,
    limitsInWords(curation, zone) || "Always",
    flags.map(({ kind, message }) => html`<p><${Chip} tone="warn">${FLAGS[kind]}<//><small>${sentence(message.replace(`${kind}: `, ""))}</small></p>`),
    file ? html`<small>In the file ${file}</small>` : html`
      <${Button} kind="small plain" aria-label="Edit ${about}" onClick=${onEdit}>Edit<//>
      <${Button} kind="small plain" aria-label="Remove ${about}" onClick=${onRemove}>Remove<//>`,
  ];
}
