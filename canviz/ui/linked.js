export default function ({ data, parentElement, setTriggerValue }) {
  const root =
    parentElement.querySelector(".cv-linked") ??
    parentElement.appendChild(Object.assign(document.createElement("div"), { className: "cv-linked" }));
  root.innerHTML = data.html;

  root.onclick = (event) => {
    const link = event.target.closest("a[href]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    setTriggerValue("link", link.getAttribute("href"));
  };

  // The gate strip is one image: name the cell under the pointer.
  root.onmousemove = ({ target, offsetX, offsetY }) => {
    if (!target.matches(".cv-strip")) return;
    const history = target.closest(".cv-history").dataset;
    const fields = JSON.parse(history.fields);
    const row = Math.floor((offsetY / target.height) * target.naturalHeight);
    const dimension = Math.floor((offsetX / target.width) * fields.length);
    const share = parseInt(target.dataset.values.substr(2 * (row * fields.length + dimension), 2), 16) / 254;
    const value = +history.reach ? ((2 * share - 1) * history.reach).toFixed(4) : share.toFixed(2);
    target.title = `Dimension ${dimension} (${fields[dimension]}): ${value}`;
  };
}
