// Draws HTML from our templates as it is. Streamlit's own element would first sanitise it, which
// for a long table takes as long as drawing it.
export default function ({ data, parentElement }) {
  const root =
    parentElement.querySelector(".stHtml") ??
    parentElement.appendChild(Object.assign(document.createElement("div"), { className: "stHtml" }));
  if (root.drawn !== data.html) root.innerHTML = root.drawn = data.html;
}
