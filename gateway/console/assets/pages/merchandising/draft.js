// A draft is what differs from a published version. See gateway/console/merchandising/drafts.py.

const KEYS = ["query", "id", "action", "position", "by", "match", "locale", "category", "from", "until", "campaign"];

export const emptyDraft = (version) => ({ base_version: version, removed: [], changed: [], first: [], added: [], rules: null });

export const isEmpty = ({ removed, changed, first, added, rules }) => !rules && [removed, changed, first, added].every((rows) => !rows.length);

/** Equal for curations that say the same. */
export const rowKey = (row) => JSON.stringify(KEYS.map((key) => row[key] ?? null));

/**
 * Each edit is a curation `before` and `after`. With no `after` it is removed. With no `before` it
 * is new, and goes into the list `into`: "first", where its pin wins, or "added".
 */
export function withEdits(draft, edits, into) {
  const pending = Map.groupBy(edits.filter(({ before }) => before), ({ before }) => rowKey(before));
  const edited = (row) => (pending.get(rowKey(row))?.pop() ?? { after: row }).after;
  const next = { ...draft, first: draft.first.map(edited).filter(Boolean), added: draft.added.map(edited).filter(Boolean) };
  const published = draft.changed.map(([before, after]) => ({ before, after: edited(after) })).concat([...pending.values()].flat());
  next.removed = draft.removed.concat(published.filter(({ after }) => !after).map(({ before }) => before));
  next.changed = published.filter(({ before, after }) => after && rowKey(before) !== rowKey(after)).map(({ before, after }) => [before, after]);
  const fresh = edits.filter(({ before }) => !before).map(({ after }) => after);
  next[into] = into === "first" ? fresh.concat(next.first) : next.added.concat(fresh);
  return next;
}

/** The curations that the draft adds or changes. */
export const newRows = ({ first, added, changed }) => first.concat(added, changed.map(([, after]) => after));
