// Turns what is done to a product in the results into edits of the draft's curations.

const LIMITS = ["campaign", "from", "until", "locale"];

export const reasonsOf = (result) => (result?.reasons ?? []).filter(({ displaced }) => !displaced);
export const curationsOf = (result) => reasonsOf(result).filter(({ origin }) => origin === "curations").map(({ written }) => written);
const minutes = (value) => (value ?? "").replace(/(T\d\d:\d\d):00$/, "$1");

/** `search` is a query and a category. `scope` is the campaign, days, locale and match of new curations. */
export function curator({ results, hidden }, search, scope) {
  const match = scope.match === "contains" && search.query.trim() ? "contains" : "exact";
  const isLimited = LIMITS.some((key) => scope[key]);
  const find = (id) => [...results, ...hidden].find(({ product }) => product.id === id);

  // A curation for more searches than this one, or for another campaign, is left as it is.
  const isOwn = (row) => (row.match ?? "exact") === match
    && Boolean(row.category) === Boolean(search.category)
    && (!isLimited || LIMITS.every((key) => minutes(row[key]) === minutes(scope[key])));
  const own = (result) => curationsOf(result).filter(isOwn);

  function set(id, action, position = null) {
    const [before, ...others] = own(find(id));
    // A pin that is moved keeps its campaign and days. A new action must not end with them.
    const after = before?.action === action ? { ...before, position } : { ...search, ...scope, match, id, action, position };
    return [{ before, after }, ...others.map((row) => ({ before: row }))];
  }

  /** Pins in the way move along by one. Those without a position get the one that they have. */
  function pin(id, position) {
    const from = find(id)?.position;
    const step = from && from < position ? -1 : 1;
    const pins = new Map(results.filter(({ product }) => product.id !== id).flatMap((result) =>
      own(result).filter(({ action }) => action === "pin").slice(0, 1).map((row) => [result.position, row])));
    const moved = new Set();
    for (let at = position; pins.has(at); at += step) moved.add(at);
    const others = [...pins].filter(([at, row]) => moved.has(at) || !row.position)
      .map(([at, before]) => ({ before, after: { ...before, position: moved.has(at) ? at + step : at } }));
    return [...set(id, "pin", position), ...others];
  }

  /** Does the action, or takes it back if it is done already. */
  function toggle(id, action) {
    const done = curationsOf(find(id)).filter((row) => row.action === action);
    if (done.some(isOwn)) return done.filter(isOwn).map((before) => ({ before }));
    if (done.length) throw new Error("That curation is also for other searches or days. To take it back for all of them, press Remove beside the results.");
    return action === "pin" ? pin(id, find(id)?.position ?? 1) : set(id, action);
  }

  return { pin, toggle, find };
}
