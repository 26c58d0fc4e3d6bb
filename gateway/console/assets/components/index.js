// All of the components, for a page to import in one line.

export * from "./basics.js";
export * from "./chart.js";
export * from "./dialog.js";
export * from "./examples.js";
export * from "./fields.js";
export * from "./states.js";
export * from "./table.js";
