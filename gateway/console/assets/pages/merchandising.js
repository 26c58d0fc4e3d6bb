// Merchandising: arrange a search's results, keep the changes as a draft, and publish them.

import { useAddress } from "../core/address.js";
import { ask } from "../core/api.js";
import { html } from "../core/html.js";
import { useLoad } from "../core/loading.js";
import { Heading, Loaded, Loading } from "../components/index.js";
import { Campaigns } from "./merchandising/campaigns.js";
import { Curations } from "./merchandising/curations.js";
import { DraftBar } from "./merchandising/draft_bar.js";
import { History } from "./merchandising/history.js";
import { Results } from "./merchandising/results.js";
import { Rules } from "./merchandising/rules.js";
import { EditorContext, useDraftStore } from "./merchandising/store.js";

export default { name: "merchandising", title: "Merchandising", View: Merchandising };

const TABS = {
  results: ["Search results", Results],
  curations: ["Curations", Curations],
  rules: ["Rules", Rules],
  campaigns: ["Campaigns", Campaigns],
  history: ["History", History],
};

function Merchandising() {
  const [{ tab }, go] = useAddress({ tab: "results" });
  const store = useDraftStore();
  const setup = useLoad((signal) => ask("merchandising/setup", {}, { signal }));
  const current = Object.hasOwn(TABS, tab) ? tab : "results";
  return html`
    <${Heading} title="Merchandising" lead="Choose what shoppers see. Nothing changes for them until you publish." />
    <${Loaded} of=${setup} class="merchandising">${(data) => (!store.draft ? html`<${Loading} />` : html`
      <${EditorContext.Provider} value=${{ ...store, setup: data }}>
        <${DraftBar} />
        <div class="tabs" role="group" aria-label="Parts of this page">
          ${Object.entries(TABS).map(([name, [title]]) => html`
            <button type="button" aria-pressed=${String(name === current)} onClick=${() => go({ tab: name })}>${title}</button>`)}
        </div>
        <${TABS[current][1]} />
      <//>`)}<//>`;
}
