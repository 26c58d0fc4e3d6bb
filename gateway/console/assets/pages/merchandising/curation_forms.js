// Editing one curation, and rescheduling or removing all that the list shows.

import { plural } from "../../core/format.js";
import { html } from "../../core/html.js";
import { useLoad } from "../../core/loading.js";
import { Checkbox, Loaded, Select, TextField, useDraft } from "../../components/index.js";
import { FormDialog, PeriodFields, Suggesting } from "./parts.js";
import { editableRows, useEditor } from "./store.js";

export function CurationDialog({ before, onClose }) {
  const { edit, setup } = useEditor();
  const [values, set] = useDraft(before ?? { action: "pin" });
  const field = (name) => ({ value: values[name] ?? "", onChange: (value) => set({ [name]: value }) });
  const number = (name, action) => (values.action === action && (values[name] ?? "") !== "" ? Number(values[name]) : null);
  const save = () => edit([{ before, after: { ...values, position: number("position", "pin"), by: number("by", "boost") } }]);
  return html`
    <${FormDialog} title=${before ? "Edit a curation" : "Add a curation"} submit="Save to draft" onSubmit=${save} onClose=${onClose}>
      <div class="pair">
        <${Suggesting} label="Search" values=${setup.queries} ...${field("query")} />
        <${Suggesting} label="Category" values=${setup.categories} ...${field("category")} />
        <${TextField} label="Product id" required ...${field("id")} />
        <${Select} label="Action" options=${[["pin", "Pin"], ["hide", "Hide"], ["boost", "Boost"], ["bury", "Bury"]]} ...${field("action")} />
        ${values.action === "pin" && html`<${TextField} label="Position" type="number" min="1" placeholder="The first that is free" ...${field("position")} />`}
        ${values.action === "boost" && html`<${TextField} label="Strength" type="number" min="0" step="any" placeholder="2" hint="With 2, the 20th product becomes the 10th." ...${field("by")} />`}
        <${TextField} label="Campaign" ...${field("campaign")} />
        <${Suggesting} label="Only in locale" values=${setup.locales} ...${field("locale")} />
      </div>
      <${PeriodFields} values=${values} set=${set} />
      <${Checkbox} label="Also for longer searches that contain these words" checked=${values.match === "contains"} onChange=${(on) => set({ match: on ? "contains" : null })} />
    <//>`;
}

export const RemoveDialog = (given) => html`<${ManyDialog} verb="Remove" ...${given} />`;
export const RescheduleDialog = (given) => html`<${ManyDialog} verb="Reschedule" withPeriod ...${given} />`;

function ManyDialog({ verb, withPeriod, filter, onClose }) {
  const { draft, edit } = useEditor();
  const rows = useLoad((signal) => editableRows(draft, filter, signal), [draft]);
  const differs = (key) => new Set(rows.data?.map((row) => row[key])).size > 1;
  const shared = (key) => (differs(key) ? undefined : rows.data?.[0]?.[key]);
  const [period, set] = useDraft({ from: shared("from"), until: shared("until") });
  const rescheduled = (row) => ({ ...row, from: period.from ?? row.from, until: period.until ?? row.until });
  const save = () => edit(rows.data.map((before) => ({ before, after: withPeriod && rescheduled(before) })));
  return html`
    <${FormDialog} title="${verb} these curations" submit=${verb} ready=${!rows.busy && rows.data?.length > 0} onSubmit=${save} onClose=${onClose}>
      <${Loaded} of=${rows}>${({ length }) => html`
        <p>This changes ${plural(length, "curation")} in your draft. Those in the engineers' files stay as they are.</p>
        ${withPeriod && html`<${PeriodFields} values=${period} set=${set} />`}
        ${withPeriod && ["from", "until"].some(differs) && html`<p>Their days differ. Where you leave a day untouched, each keeps its own.</p>`}`}<//>
    <//>`;
}
