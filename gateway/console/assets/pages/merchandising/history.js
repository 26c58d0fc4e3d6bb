// Published versions: who, when, why and what changed, and the way back to one.

import { ask } from "../../core/api.js";
import { html, useState } from "../../core/html.js";
import { useLoad } from "../../core/loading.js";
import { Button, Card, Chip, Dialog, Empty, Loaded, Table, TextField } from "../../components/index.js";
import { countsInWords, Difference } from "./difference.js";
import { FormDialog } from "./parts.js";
import { useEditor } from "./store.js";
import { timeInWords } from "./times.js";

const PAGE = 50;
const differenceOf = (from, to, signal) => ask("/v1/merchandising/difference", { from, to, limit: 200 }, { signal });

export function History() {
  const { live, setup } = useEditor();
  const [before, setBefore] = useState(null);
  const [dialog, setDialog] = useState(null);
  const history = useLoad((signal) => ask("/v1/merchandising/versions", { before, limit: PAGE }, { signal }), [before, live]);
  const button = (View, version, text, label) => html`<${Button} kind="small plain" aria-label=${label} onClick=${() => setDialog({ View, version })}>${text}<//>`;
  const rollBack = (version) => button(RollbackDialog, version, "Roll back…", `Roll back to version ${version}`);
  function table(versions) {
    const latest = before ? live : versions[0].version;
    const rows = versions.map(({ version, at, editor, note, changes }) => [
      [`Version ${version} `, version === latest && html`<${Chip} tone="good">Live<//>`], timeInWords(at, setup.time_zone), editor, note, countsInWords(changes) || "–",
      [button(ChangesDialog, version, "Changes", `Changes in version ${version}`), version !== latest && rollBack(version)],
    ]);
    const oldest = versions.at(-1).version;
    return html`
      <${Table} texts=${5} header=${["Version", "When", "Who", "Note", "What changed", "More"]}
        rows=${oldest > 1 ? rows : [...rows, ["Version 0", "", "", "Before anything was published", "", rollBack(0)]]} />
      <div class="actions">
        ${before && html`<${Button} kind="small" onClick=${() => setBefore(null)}>Latest<//>`}
        ${oldest > 1 && html`<${Button} kind="small" onClick=${() => setBefore(oldest)}>Older<//>`}
      </div>`;
  }
  return html`
    <${Card} title="History" lead="Every publication is kept. Times are in ${setup.time_zone}.">
      <${Loaded} of=${history}>${({ versions }) => (versions.length ? table(versions)
        : html`<${Empty} title="No versions yet" advice="Each time you publish, a version is listed here, and you can go back to it." />`)}<//>
    <//>
    ${dialog && html`<${dialog.View} version=${dialog.version} onClose=${() => setDialog(null)} />`}`;
}

function ChangesDialog({ version, onClose }) {
  return html`
    <${Dialog} title="Changes in version ${version}" onClose=${onClose}>
      <${Loaded} of=${useLoad((signal) => differenceOf(version - 1, version, signal))}>${(difference) => html`<${Difference} difference=${difference} />`}<//>
    <//>`;
}

/** It goes through only if the version that it was compared with is still the latest. */
function RollbackDialog({ version, onClose }) {
  const { published } = useEditor();
  const [note, setNote] = useState("");
  const [turn, setTurn] = useState(0);
  const loaded = useLoad(async (signal) => {
    const { versions: [latest] } = await ask("/v1/merchandising/versions", { limit: 1 }, { signal });
    return differenceOf(latest.version, version, signal);
  }, [turn]);
  async function rollBack() {
    const body = { version, base_version: loaded.data.from, note: [`Rollback to version ${version}`, note.trim()].filter(Boolean).join(": ") };
    try {
      published((await ask("/v1/merchandising/rollback", {}, { body })).version, { isDraft: false });
    } catch (error) {
      if (error.status !== 409) throw error;
      setTurn(turn + 1);
      throw new Error("Someone published just now, so nothing was rolled back. Check the changes again.");
    }
  }
  return html`
    <${FormDialog} title="Roll back to version ${version}" submit="Roll back" ready=${Boolean(loaded.data)} onSubmit=${rollBack} onClose=${onClose}>
      <p>Shoppers get these changes at once. They become a new version, so you can return to today's. Your draft is kept.</p>
      <${Loaded} of=${loaded}>${(difference) => html`<${Difference} difference=${difference} />`}<//>
      <${TextField} label="Reason, for the history" maxlength="1900" value=${note} onChange=${setNote} />
    <//>`;
}
