// An experiment's verdict: what it is, how sure, how long is left, and what to do next.

import { count, percent, plural } from "../../core/format.js";
import { html } from "../../core/html.js";
import { prose, Tiles } from "../../components/index.js";
import { differenceIn, unitAfter } from "./evidence.js";

function headline({ verdict: winner, status, mode, samples, metric, control, variant, agreement }) {
  if (!samples) return ["", { scheduled: "Not started yet", running: "Waiting for traffic", ended: "It had no traffic" }[status]];
  if (mode === "shadow") return ["", `“${variant.pipeline}” would change ${Math.round(100 * (1 - (agreement?.identical_rate ?? 1)))}% of pages`];
  if (winner === "undecided") return ["", status === "ended" ? "It ended with no winner" : "No winner so far"];
  return winner === "variant" ? ["good", `“${variant.pipeline}” wins on ${metric}`] : ["warn", `“${control.pipeline}” stays ahead on ${metric}`];
}

/** Rounded down, so that 94.96% does not read as the 95% that a verdict needs. */
function certainty({ confidence }) {
  if (confidence == null) return ["Too early", "Each side needs 20 shoppers, and feedback"];
  return [confidence > 0.999 ? "Over 99.9%" : percent(Math.floor(1000 * confidence) / 1000), "confidence that the sides differ; a verdict needs 95%"];
}

function timeLeft({ verdict: winner, status, outlook, mode, metric }) {
  if (status === "ended") return ["None", "It has ended"];
  if (winner !== "undecided") return ["None", "There is a verdict"];
  if (!outlook) return ["Not known yet", "It needs more shoppers and feedback"];
  const { samples_left, days_left, detectable_in_a_week: least } = outlook;
  const inAWeek = least == null ? "" : `; another week would show ${differenceIn(mode, metric)(least)}${unitAfter(mode, metric)}`;
  if (samples_left == null) return ["No end in sight", `The difference is too small${inAWeek}`];
  const requests = `${count(+samples_left.toPrecision(2))} more requests`;
  return days_left == null ? [requests, "if the difference holds"] : [duration(days_left), `if the difference holds: ${requests}${inAWeek}`];
}

function duration(days) {
  if (days > 365) return "Over a year";
  if (days >= 2) return `About ${plural(Math.round(days), "day")}`;
  return 24 * days >= 2 ? `About ${plural(Math.round(24 * days), "hour")}` : "Under 2 hours";
}

export function verdict(one) {
  const [tone, title] = headline(one);
  const { mode, metric } = one;
  const difference = one.metrics[metric]?.difference;
  return html`
    <div class="verdict ${tone}">
      <strong>${title}</strong>
      <p>${one.summary}</p>
      ${mode !== "shadow" && one.samples > 0 && html`<${Tiles} figures=${[
        ["The variant's lead", differenceIn(mode, metric)(difference) + (difference == null ? "" : unitAfter(mode, metric)), prose(one.units[metric])],
        ["How sure", ...certainty(one)],
        ["Time left", ...timeLeft(one)],
      ]} />`}
      ${one.next_step && html`<p class="next"><b>Next step:</b> ${prose(one.next_step.message)}</p>`}
    </div>`;
}
