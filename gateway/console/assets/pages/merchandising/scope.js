// The campaign, days, locale and match that new curations get, and whom and when a preview is for.

import { html } from "../../core/html.js";
import { Checkbox, TextField, useDraft } from "../../components/index.js";
import { FormDialog, PeriodFields, Suggesting, TimeField } from "./parts.js";
import { useEditor } from "./store.js";
import { isRunning, momentOf } from "./times.js";

export function ScopeDialog({ scope, onChange, onClose }) {
  const { locales, time_zone: zone } = useEditor().setup;
  const [values, set] = useDraft(scope);
  function use() {
    const { from, until } = values;
    if (from && until && momentOf(from, zone) >= momentOf(until, zone, true)) throw new Error("The campaign ends before it starts.");
    onChange(values, isRunning(values, Date.now(), zone) ? "" : from);
  }
  return html`
    <${FormDialog} title="Schedule a campaign" submit="Use for my next changes" onSubmit=${use} onClose=${onClose}>
      <p class="lead">What you pin, hide, boost or bury next belongs to this campaign. The preview moves to a day on which it runs.</p>
      <div class="pair">
        <${TextField} label="Campaign" hint="Impressions and clicks are counted under this name." value=${values.campaign} onChange=${(campaign) => set({ campaign })} />
        <${Suggesting} label="Only in locale" hint="Such as de or en-GB. Empty for all." values=${locales} value=${values.locale} onChange=${(locale) => set({ locale })} />
      </div>
      <${PeriodFields} values=${values} set=${set} />
      <${Checkbox} label="Also for longer searches that contain these words" checked=${values.match === "contains"} onChange=${(on) => set({ match: on ? "contains" : "" })} />
    <//>`;
}

export function AudienceDialog({ audience, onChange, onClose }) {
  const [values, set] = useDraft(audience);
  const field = (name) => ({ value: values[name], onChange: (value) => set({ [name]: value }) });
  return html`
    <${FormDialog} title="Preview a date, locale or shopper" submit="Preview" onSubmit=${() => onChange(values)} onClose=${onClose}>
      <p class="lead">This changes only what you see here. Leave a field empty for now, or for anyone.</p>
      <div class="pair">
        <${TimeField} label="Date" timeLabel="Time" ...${field("at")} />
        <${Suggesting} label="Locale" placeholder="de-DE" values=${useEditor().setup.locales} ...${field("locale")} />
        <${TextField} label="Shopper" placeholder="tier: gold, age: 30" ...${field("shopper")} />
        <${TextField} label="Page or device" placeholder="device: app" ...${field("context")} />
        <${TextField} label="Customer id" ...${field("user")} />
      </div>
    <//>`;
}
