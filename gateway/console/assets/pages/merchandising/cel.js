// Reads back the conditions that the builder wrote (see conditions.py), so that they can be edited.

const TEXT = String.raw`"(?:[^"\\\x00-\x1f]|\\["\\nrt]|\\u[0-9a-f]{4})*"`;
const VALUE = String.raw`(?:${TEXT}|-?(?:0|[1-9]\d{0,14})(?:\.\d+)?|true|false)`;
const STEP = String.raw`\.[A-Za-z]\w*|\[${TEXT}\]`;
const FIELD = String.raw`(?<of>item|user\.attributes|attributes|query|locale)(?<path>(?:${STEP})*)`;
const SIGNS = { "==": "is", "!=": "is_not", "<": "less_than", "<=": "at_most", ">": "more_than", ">=": "at_least" };
const OPPOSITES = { one_of: "none_of", includes: "excludes", is_set: "is_not_set" };
const DAY_MS = 86_400_000;

const FORMS = [
  [String.raw`${FIELD} (?<sign>[=!]=|[<>]=?) (?<value>${VALUE})`, ({ sign, value }) => [SIGNS[sign], JSON.parse(value)]],
  [String.raw`${FIELD} in (?<value>\[${VALUE}(?:, ${VALUE})*\])`, ({ value }) => ["one_of", JSON.parse(value)]],
  [String.raw`(?<value>${VALUE}) in ${FIELD}`, ({ value }) => ["includes", JSON.parse(value)]],
  [String.raw`has\(${FIELD}\)`, () => ["is_set"]],
  [String.raw`${FIELD}\.matches\((?<value>${TEXT})\)`, ({ value }) => {
    const plain = JSON.parse(value).match(/^\(\?i\)((?:[^\\.+*?()|[\]{}^$]|\\[\\.+*?()|[\]{}^$])+)$/);
    return plain && ["contains", plain[1].replace(/\\(.)/g, "$1")];
  }],
  [String.raw`timestamp\(${FIELD}\) (?<sign><|>=) timestamp\("(?<value>\d{4}-\d\d-\d\d)T00:00:00\+00:00"\)`,
    ({ sign, value }) => (sign === "<" ? ["before", value] : ["after", new Date(Date.parse(value) - DAY_MS).toISOString().slice(0, 10)])],
].flatMap(([form, read]) => [[form, read], [String.raw`!\(${form}\)`, (parts) => opposite(read(parts))]])
  .map(([form, read]) => [new RegExp(String.raw`^${form}(?:$| (?<joint>&&|\|\|) )`), read]);

const opposite = (test) => test && OPPOSITES[test[0]] && [OPPOSITES[test[0]], test[1]];
const stepsOf = (path) => (path.match(new RegExp(STEP, "g")) ?? []).map((step) => (step[0] === "." ? step.slice(1) : JSON.parse(step)[0]));

/** Gives `{match, clauses}`, or null for a condition that the builder cannot show. */
export function readCondition(cel = "") {
  const [clauses, joints] = [[], new Set()];
  for (let rest = String(cel ?? "").trim(); rest;) {
    const [pattern, read] = FORMS.find(([one]) => one.test(rest)) ?? [];
    const found = pattern?.exec(rest);
    const test = found && read(found.groups);
    if (!test) return null;
    clauses.push({ of: found.groups.of, path: stepsOf(found.groups.path), operator: test[0], value: test[1] });
    if (found.groups.joint) joints.add(found.groups.joint);
    rest = rest.slice(found[0].length);
  }
  return joints.size > 1 ? null : { match: joints.has("||") ? "any" : "all", clauses };
}
