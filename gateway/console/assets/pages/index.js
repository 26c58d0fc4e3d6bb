// The pages, in the menu's order. Each file's default export is {name, title, View}, and may add
// `unlisted: true` to stay out of the menu, or `adminOnly: true` to be hidden from editors.

const modules = await Promise.all([
  import("./playground.js"),
  import("./merchandising.js"),
  import("./traffic.js"),
  import("./experiments.js"),
  import("./quality.js"),
  import("./rating.js"),
  import("./query.js"),
]);

export const PAGES = modules.map((module) => module.default);
