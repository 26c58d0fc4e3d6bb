// Writing a rule from choices. The fields on offer are those of a real search's products.

import { useAddress } from "../../core/address.js";
import { ask } from "../../core/api.js";
import { html, useState } from "../../core/html.js";
import { useLoad } from "../../core/loading.js";
import { Notice, Select, TextField } from "../../components/index.js";
import { asCel, ConditionBuilder, conditionOf } from "./conditions.js";
import { FormDialog, PeriodFields, Suggesting } from "./parts.js";
import { useEditor } from "./store.js";
import { momentOf } from "./times.js";

const ACTIONS = [
  ["boost", "Boost products"], ["bury", "Bury products"], ["hide", "Hide products"], ["keep", "Show only some products"],
  ["pin", "Fill sponsored slots"], ["collapse", "Show one of each family"], ["limit", "Limit how many of a kind are at the top"],
];
const DEFAULTS = { action: "boost", by: 2, positions: "3, 7", at_most: 3, within: 10 };

export function RuleDialog({ before = {}, onSave, onClose }) {
  const { setup, live } = useEditor();
  const [search] = useAddress({ query: "", category: "" });
  const [sample, setSample] = useState(search.query || (search.category ? "" : setup.queries[0] ?? ""));
  const [values, setValues] = useState({
    ...DEFAULTS, ...before, positions: String(before.positions ?? DEFAULTS.positions),
    where: conditionOf(before.where, !before.action), when: conditionOf(before.when),
  });
  const set = (changes) => setValues((old) => ({ ...old, ...changes }));
  const field = (name) => ({ value: values[name] ?? "", onChange: (value) => set({ [name]: value }) });
  const found = useLoad((signal) => ask("merchandising/preview", {},
    { body: { base_version: live, query: sample, category: (!sample && search.category) || null, top_n: 1 }, signal }), [sample]);
  const fields = found.data?.fields ?? [];
  const { action } = values;
  const pinsIds = action === "pin" && (before.id != null || before.ids);
  const isGrouping = ["collapse", "limit"].includes(action);

  async function save() {
    const moment = (key) => (values[key] === before[key] ? before[key] : values[key] && new Date(momentOf(values[key], setup.time_zone, key === "until")).toISOString());
    const own = {
      boost: { by: Number(values.by) },
      pin: pinsIds ? { id: before.id, ids: before.ids, position: before.position } : { positions: values.positions.match(/\d+/g)?.map(Number) },
      collapse: { field: values.field },
      limit: { field: values.field, at_most: Number(values.at_most), within: Number(values.within) },
    }[action];
    const [where, when] = [await asCel(values.where, fields), await asCel(values.when, fields)];
    if (!where && !isGrouping && !pinsIds) throw new Error("Add a condition that says which products the rule is for.");
    const rule = { name: values.name.trim(), action, where, when, ...own, campaign: values.campaign?.trim(), from: moment("from"), until: moment("until"), on_unknown: before.on_unknown };
    await onSave(Object.fromEntries(Object.entries(rule).filter(([, value]) => value != null && value !== "")));
  }

  return html`
    <${FormDialog} title=${before.action ? "Edit a rule" : "Add a rule"} submit="Save to draft" onSubmit=${save} onClose=${onClose}>
      <div class="pair">
        <${TextField} label="Name" required ...${field("name")} />
        <${Select} label="What it does" options=${ACTIONS} value=${action}
          onChange=${(chosen) => set({ action: chosen, ...(["collapse", "limit"].includes(chosen) && withoutBlanks(values.where)) })} />
        ${action === "boost" && html`<${TextField} label="Strength" type="number" min="0" step="any" required hint="With 2, the 20th product becomes the 10th." ...${field("by")} />`}
        ${action === "pin" && !pinsIds && html`<${TextField} label="Positions" required pattern=" *[0-9]+([ ,;]+[0-9]+)* *" hint="Such as 3, 7. The best matching products fill them." ...${field("positions")} />`}
        ${isGrouping && html`<${Suggesting} label="Products belong together if they share" required values=${fields.map(({ path }) => path.join("."))} ...${field("field")} />`}
        ${action === "limit" && html`
          <${TextField} label="At most" type="number" min="1" required ...${field("at_most")} />
          <${TextField} label="Among the top" type="number" min="1" required ...${field("within")} />`}
      </div>
      ${found.error && html`<${Notice} tone="warn">No fields could be read from this search. ${found.error.message}<//>`}
      <${ConditionBuilder} legend="Which products" otherwise=${isGrouping ? "All products." : "Add a condition."} fields=${fields} ...${field("where")}>
        <${TextField} label=${found.data?.origin === "demo" ? "Fields are the demo catalogue's. Try a search" : "Offer the fields and values of the search"} inline
          defaultValue=${sample} onChange=${() => {}} onBlur=${({ target }) => setSample(target.value.trim())}
          onKeyDown=${(event) => event.key === "Enter" && (event.preventDefault(), setSample(event.target.value.trim()))} />
      <//>
      <${ConditionBuilder} legend="Which searches and shoppers" otherwise="Every search." ...${field("when")} />
      <${TextField} label="Campaign" ...${field("campaign")} />
      <${PeriodFields} values=${values} set=${set} />
    <//>`;
}

const withoutBlanks = (where) => where.clauses && { where: { ...where, clauses: where.clauses.filter(({ path }) => path.length) } };
