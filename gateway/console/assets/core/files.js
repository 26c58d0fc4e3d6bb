// Files that outlast a reload. They stay in this browser, until newer ones displace them or a sign-out.

const MOST_KEPT = 5;

export const outcome = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(new Error(`The browser cannot keep the file: ${request.error.message}`));
});

export async function openStore(database, name) {
  const opening = indexedDB.open(database);
  opening.onupgradeneeded = () => opening.result.createObjectStore(name);
  return (await outcome(opening)).transaction(name, "readwrite").objectStore(name);
}

const store = () => openStore("rerank-gateway", "files");

export function download(blob, filename) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: filename });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Gives an id for the address. Ids sort by age. */
export async function keepFile(file) {
  const id = Date.now().toString(36) + Math.random().toString(36).slice(2, 6);
  // A copy of the bytes, since a File that is edited on disk can no longer be read.
  const kept = { name: file.name, bytes: await file.arrayBuffer() };
  const files = await store();
  for (const old of (await outcome(files.getAllKeys())).slice(0, 1 - MOST_KEPT)) files.delete(old);
  await outcome(files.put(kept, id));
  return id;
}

export async function keptFile(id) {
  const kept = await outcome((await store()).get(id));
  return kept && new File([kept.bytes], kept.name);
}

export const forgetFiles = async () => outcome((await store()).clear());
