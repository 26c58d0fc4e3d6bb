// Each provider's state, how its calls ended, and what to do about those that failed.

import { compact, count, dollars, milliseconds, moment, spend } from "../../core/format.js";
import { html } from "../../core/html.js";
import { Chart, Chip, Empty, prose, Section, Table } from "../../components/index.js";

/** Each outcome in words. Those with advice left a search without the provider's scores. */
const OUTCOMES = {
  ok: ["answered"],
  cached: ["from the cache"],
  cancelled: ["no longer needed"],
  skipped: ["not tried", "Check that it is enabled, and that `deadline_ms` leaves it time."],
  budget: ["refused by a budget", "Raise the `budget_usd`, or wait until it resets."],
  auth: ["key refused", "Check the key that its `api_key_env` names, and the account."],
  timeout: ["too slow", "Raise `deadline_ms`, or lower the stage's `depth`."],
  rate_limited: ["over a rate limit", "Ask the vendor for a higher limit, or send it less."],
  error: ["failed or unreachable", "Check its `base_url`, the network and the vendor's status."],
  invalid: ["unusable answer", "Check that its `type`, `base_url` and `model` belong together."],
  partial: ["partly scored", "Lower the stage's `depth`."],
  breaker_open: ["paused after failures", "It is tried again by itself."],
};
const NOT_RUNNING = { disabled: ["Disabled", ""], starting: ["Starting", "warn"], failed: ["Could not start", "bad"] };
const NO_CALL = ["cached", "cancelled", "skipped"];

/** Green only if its latest call, on any replica, was answered. */
function stateOf({ state, problem, outcomes }) {
  if (NOT_RUNNING[state]) return NOT_RUNNING[state];
  if (problem) return problem.severity === "error" ? ["Failing", "bad"] : ["Recovering", "warn"];
  if (state === "breaker_open") return ["Paused after failures", "bad"];
  // Times are to the second, so in a tie the failure counts.
  const [latest] = outcomes.filter(({ outcome }) => !NO_CALL.includes(outcome))
    .toSorted((a, b) => Date.parse(b.last_seen) - Date.parse(a.last_seen) || (a.outcome === "ok") - (b.outcome === "ok"));
  if (!latest) return ["No calls", ""];
  return { ok: ["Ready", "good"], budget: ["Out of budget", "warn"] }[latest.outcome] ?? ["Failed lately", "warn"];
}

export function Providers({ providers, axis }) {
  const rows = providers.map((one) => {
    const [state, tone] = stateOf(one);
    return [
      [one.name, one.type !== one.name && html` <small>${one.type}</small>`],
      html`<${Chip} tone=${tone}>${state}<//>${one.start_failure && html` <small>${one.start_failure}</small>`}`,
      one.outcomes.length ? one.outcomes.map(({ outcome, times }) => html`<${Chip} tone=${OUTCOMES[outcome][1] ? "warn" : ""}>${count(times)} ${OUTCOMES[outcome][0]}<//>`) : "–",
      milliseconds(one.mean_ms), count(one.usage?.calls), one.usage ? spend(one.usage) : dollars(0),
    ];
  });
  return html`
    <${Section} name="providers" title="Providers" lead="Outcomes are of shoppers' searches in this period, on all replicas. Calls and spend include shadows and the playground.">
      ${rows.length
        ? html`<${Table} header=${["Provider", "State", "Outcomes", "Mean answer", "Remote calls", "Spend"]} rows=${rows} texts=${3} />`
        : html`<${Empty} title="No pipeline uses a provider" advice=${"Add a `score` stage to the policy."} />`}
      ${providers.map((one) => failures(one, axis))}
    <//>`;
}

function failures({ name, outcomes, periods }, axis) {
  const failed = outcomes.filter(({ outcome }) => OUTCOMES[outcome][1]);
  if (!failed.length) return null;
  const byTime = new Map(periods.map((period) => [Date.parse(period.start), period]));
  const bars = (label, colour, read) => ({
    kind: "bar", name: label, colour: `var(--${colour})`, values: axis.times.map((time) => (byTime.has(time) ? read(byTime.get(time)) : 0)),
  });
  const series = [bars("Calls", "accent", (one) => one.answered + one.failed), bars("Failed", "bad", (one) => one.failed)];
  return html`
    <div class="pair failures">
      <div>
        <h3>Where ${name} gave no scores</h3>
        <ul>${failed.map(({ outcome, times, last_seen, cause }) => html`
          <li>
            <b>${count(times)} ${OUTCOMES[outcome][0]}.</b> ${prose(OUTCOMES[outcome][1])}
            <small class="below">Latest on ${moment(last_seen)}${cause && `: ${cause}`}</small>
          </li>`)}</ul>
      </div>
      <${Chart} title="Calls to ${name}" series=${series} format=${compact} height=${140} ...${axis} />
    </div>`;
}
