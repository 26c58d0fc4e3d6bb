// The draft's rules, each of which acts on all products that meet a condition.

import { ask } from "../../core/api.js";
import { html, useState } from "../../core/html.js";
import { useAction, useLoad } from "../../core/loading.js";
import { Button, Card, Chip, Empty, Loaded, Table } from "../../components/index.js";
import { Refusal } from "./parts.js";
import { RuleDialog } from "./rule_form.js";
import { useEditor } from "./store.js";
import { limitsInWords, ruleEffectInWords } from "./wording.js";

export function Rules() {
  const { draft, setRules, setup } = useEditor();
  const [editing, setEditing] = useState(null);
  const listing = useLoad(async (signal) => ({ ...(await ask("merchandising/curations", {}, { body: { ...draft, limit: 0 }, signal })), draft }), [draft]);
  const rules = draft.rules ?? (listing.data?.draft === draft ? listing.data.rules : null); // Never those of an older version.
  const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
  const remove = useAction((rule) => rules && setRules(rules.filter((one) => !isSame(one, rule))));
  function save(rule) {
    if (!rules) throw new Error("The latest rules have not loaded yet. Try again.");
    const at = rules.findIndex((one) => isSame(one, editing.rule));
    if (rules.some(({ name }, other) => other !== at && name === rule.name)) throw new Error("Another rule has this name. Choose a new one.");
    return setRules(at < 0 ? [...rules, rule] : rules.with(at, rule));
  }
  const cells = (rule, name, isExpired) => [
    name, ruleEffectInWords(rule),
    [limitsInWords(rule, setup.time_zone) || "Always", " ", isExpired && html`<${Chip} tone="warn">Expired<//>`],
    html`<${Button} kind="small plain" aria-label="Edit ${name}" onClick=${() => setEditing({ rule })}>Edit<//>
      <${Button} kind="small plain" aria-label="Remove ${name}" onClick=${() => remove.run(rule)}>Remove<//>`,
  ];
  return html`
    <${Card} class="stack">
      <div class="actions"><h2>Rules</h2><${Button} disabled=${!rules} onClick=${() => setEditing({})}>Add a rule…<//></div>
      ${remove.error && html`<${Refusal} error=${remove.error} />`}
      <${Loaded} of=${listing}>${({ rules: listed, expired_rules }) => (listed.length
        ? html`<${Table} texts=${3} header=${["Name", "What it does", "Campaign and days", "Change"]}
            rows=${listed.map((rule, at) => cells(rule, rule.name ?? `Rule ${at + 1}`, expired_rules.includes(at + 1)))} />`
        : html`<${Empty} title="There are no rules yet" advice="A rule acts on many products at once: boost a brand, hide what is sold out, fill sponsored slots, or show one of each family." />`)}<//>
    <//>
    ${editing && html`<${RuleDialog} before=${editing.rule} onSave=${save} onClose=${() => setEditing(null)} />`}`;
}
