// Times in the shop's zone. A local time is "2027-12-24" or "2027-12-24T09:00"; as an end, a date includes its day.

const DAY_MS = 86_400_000;
const asUtc = (local) => Date.parse(local.includes("T") ? `${local}Z` : `${local}T00:00Z`);
const dates = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", day: "numeric", month: "short", year: "numeric" });
const hasOffset = (written) => /T.*(Z|[+-]\d\d:?\d\d)$/.test(written);

/** What the shop's clocks show at a moment. */
export const clockAt = (moment, zone) => new Date(moment).toLocaleString("sv-SE", { timeZone: zone }).replace(" ", "T");

/** The moment, in milliseconds, of a time as a curation or a rule has it. */
export function momentOf(written, zone, isEnd = false) {
  if (hasOffset(written)) return Date.parse(written);
  const wanted = asUtc(written) + (isEnd && !written.includes("T") ? DAY_MS : 0);
  const nearer = (guess) => guess + wanted - asUtc(clockAt(guess, zone));
  return nearer(nearer(wanted)); // Twice, since the clocks may change between the two.
}

export function localTime(written, zone, isEnd = false) {
  if (!written?.includes("T")) return written ?? "";
  const local = (hasOffset(written) ? clockAt(written, zone) : written).slice(0, 16);
  return local.endsWith("T00:00") ? new Date(asUtc(local) - (isEnd ? DAY_MS : 0)).toISOString().slice(0, 10) : local;
}

export function timeInWords(written, zone, isEnd = false) {
  const [date, time] = localTime(written, zone, isEnd).split("T");
  return dates.format(asUtc(date)) + (time ? `, ${time}` : "");
}

export function periodInWords({ from, until }, zone) {
  const days = [localTime(from, zone), localTime(until, zone, true)];
  if (days.every((one) => one && !one.includes("T"))) return dates.formatRange(...days.map(asUtc));
  const [start, end] = [from && timeInWords(from, zone), until && timeInWords(until, zone, true)];
  return start && end ? `${start} to ${end}` : start ? `from ${start}` : end ? `until ${end}` : "";
}

export const isRunning = ({ from, until }, moment, zone) =>
  (!from || momentOf(from, zone) <= moment) && (!until || moment < momentOf(until, zone, true));
