// Holds the draft, and keeps it in this browser for its tenant and editor. Tabs share it.

import { ask } from "../../core/api.js";
import { openStore, outcome } from "../../core/files.js";
import { createContext, useContext, useEffect, useMemo, useReducer, useRef } from "../../core/html.js";
import { useConsole } from "../../core/loading.js";
import { emptyDraft, isEmpty, withEdits } from "./draft.js";

const MOST_UNDONE = 50;
const MOST_PRODUCTS = 100;

export const EditorContext = createContext();

/** Gives what `useDraftStore` does, and the tenant's `setup`. */
export const useEditor = () => useContext(EditorContext);

const drafts = () => openStore("rerank-gateway drafts", "drafts");

async function write(key, value) {
  const store = await drafts();
  store.put(value, key);
  await new Promise((resolve, reject) => Object.assign(store.transaction, { oncomplete: resolve, onabort: reject }));
}

export function useDraftStore() {
  const { tenant, editor, check } = useConsole();
  const key = JSON.stringify([tenant.name, editor ?? null]);
  const [, redraw] = useReducer((turn) => turn + 1, 0);
  const own = useRef({ kept: null, undone: [], unsaved: 0, failed: false, published: 0 }).current;
  const tabs = useMemo(() => new BroadcastChannel(`draft ${key}`), []);

  async function read() {
    const kept = await drafts().then((store) => outcome(store.get(key))).catch(() => void (own.failed = true));
    Object.assign(own, { kept: kept ?? { draft: null, products: [] }, undone: [] });
    redraw();
  }

  useEffect(() => {
    const warn = (event) => (own.unsaved || (own.failed && own.kept?.draft)) && event.preventDefault();
    tabs.onmessage = () => (read(), check());
    addEventListener("beforeunload", warn);
    read();
    return () => ((tabs.onmessage = null), removeEventListener("beforeunload", warn));
  }, []);

  async function keep(changes) {
    own.kept = { ...own.kept, ...changes };
    own.unsaved += 1;
    redraw();
    own.failed = await write(key, own.kept).then(() => false, () => true);
    own.unsaved -= 1;
    tabs.postMessage("changed");
    redraw();
  }

  // Another worker may answer with the version before for a moment, so the highest seen counts.
  const live = (own.published = Math.max(tenant.published, own.published));
  const untouched = useMemo(() => emptyDraft(live), [live]);
  const current = () => own.kept.draft ?? untouched;

  function replace(draft) {
    own.undone = [...own.undone.slice(-MOST_UNDONE), own.kept.draft];
    keep({ draft: draft && !isEmpty(draft) ? draft : null });
  }

  return {
    live,
    replace,
    draft: own.kept && current(),
    /** Products that were found by hand, for previews whose search misses them. */
    products: own.kept?.products,
    saving: own.unsaved > 0,
    cannotSave: own.failed,
    undo: own.undone.length > 0 && (() => keep({ draft: own.undone.pop() })),
    remember: ({ id, fields }) => keep({ products: [{ id, fields }, ...own.kept.products.filter((one) => one.id !== id)].slice(0, MOST_PRODUCTS) }),

    /** See `withEdits`. The gateway checks the rows first, so a draft never holds a mistake. */
    async edit(edits, into = "first") {
      const curations = edits.map(({ after }) => after).filter(Boolean);
      const checked = (curations.length ? await ask("merchandising/check", {}, { body: { curations } }) : []).values();
      replace(withEdits(current(), edits.map(({ before, after }) => ({ before, after: after && checked.next().value })), into));
    },

    async setRules(rules) {
      await ask("merchandising/check", {}, { body: { rules } });
      replace({ ...current(), rules });
    },

    /** Tells of a version that is now live. If it is the draft, the draft is done. */
    published(version, { isDraft }) {
      own.published = Math.max(own.published, version);
      if (isDraft) (own.undone = []), keep({ draft: null });
      redraw();
      check();
    },
  };
}

/** Every curation that the editor can change and that `filter` matches. */
export async function editableRows(draft, filter = {}, signal = undefined) {
  const { curations } = await ask("merchandising/curations", {}, { body: { ...draft, ...filter, limit: Number.MAX_SAFE_INTEGER }, signal });
  return curations.filter(({ file }) => !file).map(({ curation }) => curation);
}
