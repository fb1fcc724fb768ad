// Streamlit may draw a component again, and each click must save one file.
const saved = (window.canvizSaved ??= new Set());

export default function ({ data }) {
  if (saved.has(data.click)) return;
  saved.add(data.click);
  const bytes = Uint8Array.from(atob(data.base64), (character) => character.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: data.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
