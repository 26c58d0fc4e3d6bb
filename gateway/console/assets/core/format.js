// Figures as people read them. One that is not known is a dash, never a zero.

const known = (format) => (value) => (value == null || Number.isNaN(value) ? "–" : format(value));
const number = (options) => known(new Intl.NumberFormat("en", options).format);
const inUtc = (options) => {
  const { format } = new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options });
  return (time) => format(new Date(time));
};

export const count = number({ maximumFractionDigits: 0 });
export const compact = number({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = number({ style: "percent", maximumFractionDigits: 1 });
export const decimal = number({ minimumFractionDigits: 3, maximumFractionDigits: 3 });
export const signed = number({ signDisplay: "exceptZero", maximumFractionDigits: 3 });

const cents = number({ style: "currency", currency: "USD" });
const fractions = number({ style: "currency", currency: "USD", maximumSignificantDigits: 2 });
export const dollars = known((usd) => (usd > 0 && usd < 0.09 ? fractions : cents)(usd));
export const cost = (usd) => (usd == null ? "unknown" : dollars(usd));
export const spend = ({ cost_usd, known_cost_usd }) => (cost_usd == null && known_cost_usd ? `over ${dollars(known_cost_usd)}` : cost(cost_usd));
export const milliseconds = known((ms) => `${ms < 10 ? +ms.toFixed(1) : count(ms)} ms`);

export const DAY_MS = 86_400_000;
export const day = inUtc({ day: "numeric", month: "short" });
export const hour = inUtc({ hour: "2-digit", minute: "2-digit" });
export const moment = (time) => `${day(time)}, ${hour(time)}`;

export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
export const words = (code) => code.replaceAll("_", " ");
