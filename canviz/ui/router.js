// The browser owns the address, and the server only reads it. Each link and control says what to
// change. That is applied here to the address as it is now, however far the page lags behind, and
// makes one history entry. Streamlit redraws on "popstate", as it does after Back.

const STEP_KEYS = { ArrowLeft: -1, ArrowRight: 1 };
const PHONE = matchMedia("(max-width: 767px)");

const find = (selector) => document.querySelector(selector);
const scroller = () => find("[data-testid=stMain]");
const here = () => new URLSearchParams(location.search);
const pageOf = (url) => url.pathname.split("/").pop();

let sticky = [];
let scrolled = 0; // noted as it changes, since to ask for it would force a layout

// "?key=value" changes this page's address, and "page?key=value" goes to another. An empty value
// clears its key, and "key+=1,2" adds to a list of numbers.
function resolve(link, start) {
  const [, page, query] = link.match(/^([^?]*)\??(.*)$/s);
  const parameters = page ? new URLSearchParams(start) : here();
  const changes = new URLSearchParams(query);
  if (page) for (const key of sticky) copy(key, here(), parameters);
  for (const key of new Set(changes.keys())) {
    if (key.endsWith("+")) {
      const name = key.slice(0, -1);
      const entries = `${parameters.get(name) ?? ""},${changes.get(key)}`.split(",");
      parameters.set(name, [...new Set(entries.filter(Boolean))].sort((a, b) => a - b).join());
    } else copy(key, changes, parameters);
  }
  const url = new URL(page || location.pathname, location.href);
  url.search = parameters.toString().replaceAll("%2C", ",").replaceAll("%3A", ":");
  return url;
}

function copy(key, from, to) {
  to.delete(key);
  for (const value of from.getAll(key)) if (value) to.append(key, value);
}

function destination(anchor) {
  const link = (anchor.dataset.link ??= anchor.getAttribute("href"));
  if ("resume" in anchor.dataset) return resolve(link, place(anchor.dataset.resume));
  const url = resolve(link);
  if (anchor.dataset.step) {
    const around = anchor.parentElement.dataset.around.split(",");
    const at = around.indexOf(here().get("case"), 1);
    if (at > 0) url.searchParams.set("case", around[at + +anchor.dataset.step] ?? around[at]);
  }
  return url;
}

// The sidebar leads to each page as this tab left it. Only the Data page is the same for all runs.
const placeKey = (page) => `canviz ${page} ${page === "data" ? "" : (here().get("run") ?? "")}`;
const place = (page) => (page === pageOf(location) ? location.search : stored(placeKey(page)));

function stored(key, value) {
  try {
    return value === undefined ? (sessionStorage.getItem(key) ?? "") : sessionStorage.setItem(key, value);
  } catch {
    return ""; // a frame may be denied storage
  }
}

const remember = () => stored(placeKey(pageOf(location)), location.search);

function go(url) {
  const sorted = (search) => String([...new URLSearchParams(search)].sort());
  const page = here().get("page");
  const samePage = url.pathname === location.pathname;
  if (samePage && sorted(url.search) === sorted(location.search)) return;
  if (scrolled !== (history.state?.scroll ?? 0)) history.replaceState({ scroll: scrolled }, "");
  history.pushState({}, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
  if (scrolled && (!samePage || url.searchParams.get("page") !== page)) scroller().scrollTop = 0;
}

function returned({ isTrusted, state }) {
  remember();
  if (!isTrusted) return;
  for (const control of document.querySelectorAll("[data-key]")) {
    if (control.options) control.selectedIndex = [...control.options].findIndex((o) => o.defaultSelected);
    else control.value = control.defaultValue;
  }
  const until = performance.now() + 1000;
  const scroll = () => {
    if (history.state?.scroll !== state.scroll) return;
    scroller().scrollTop = state.scroll;
    if (performance.now() < until) requestAnimationFrame(scroll);
  };
  if (state?.scroll) scroll();
}

const anchorAt = ({ target }) => target.closest?.(".stHtml a[href]");
const isPlain = (event) => !(event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);

function followLinks() {
  let pressed;
  for (const type of ["pointerover", "focusin"]) {
    addEventListener(type, (event) => {
      const anchor = anchorAt(event);
      if (anchor) anchor.href = destination(anchor); // for a new tab, or a copy of the link
    });
  }
  addEventListener("pointerdown", (event) => (pressed = isPlain(event) && anchorAt(event)));
  // A link that is redrawn while it is pressed gets no click.
  addEventListener("pointerup", () => pressed && !pressed.isConnected && go(destination(pressed)));
  addEventListener("click", (event) => {
    const anchor = anchorAt(event);
    if (!anchor || !isPlain(event)) return;
    event.preventDefault();
    if (event.detail && pressed && !pressed.isConnected) return;
    go(destination(anchor));
    if (PHONE.matches && "resume" in anchor.dataset) find("[data-testid=stSidebarCollapseButton] button")?.click();
  });
  addEventListener("keydown", (event) => {
    const step = find(`[data-step="${STEP_KEYS[event.key]}"]`);
    if (step && isPlain(event) && !event.target.closest("input, select, textarea")) go(destination(step));
  });
}

function followControls() {
  const valueOf = ({ dataset, value }) => (dataset.steps ? dataset.steps.split(",")[value] : value);
  addEventListener("change", ({ target }) => {
    const { key, link } = target.dataset;
    if (key) go(resolve(`${link}&${new URLSearchParams([[key, valueOf(target)]])}`));
  });
  addEventListener("input", ({ target }) => {
    if (target.dataset.steps) target.parentElement.querySelector("output").value = valueOf(target);
  });
  // A control is replaced when it is redrawn, and the keyboard must stay on it.
  let focused;
  addEventListener("focusin", ({ target }) => (focused = target));
  new MutationObserver(() => {
    if (focused?.dataset?.name && !focused.isConnected && document.activeElement === document.body) {
      find(`[data-name="${CSS.escape(focused.dataset.name)}"]`)?.focus({ preventScroll: true });
    }
  }).observe(document.body, { childList: true, subtree: true });
}

// A chart lists, for the number that each mark carries, the link that a click follows.
function followMarks() {
  const clicked = function ({ points: [point] }) {
    const link = this.layout.meta?.links?.[point.customdata?.[0]];
    if (link) go(resolve(link));
  };
  const followed = new WeakSet();
  addEventListener("pointermove", ({ target }) => {
    const chart = target.closest?.(".js-plotly-plot");
    if (chart?.on && !followed.has(chart)) followed.add(chart), chart.on("plotly_click", clicked.bind(chart));
  });
}

// The gate strip is one image: name the cell under the pointer.
function nameCell({ target, offsetX, offsetY }) {
  if (!target.matches?.(".cv-strip")) return;
  const history = target.closest(".cv-history").dataset;
  const fields = JSON.parse(history.fields);
  const row = Math.floor((offsetY / target.height) * target.naturalHeight);
  const dimension = Math.floor((offsetX / target.width) * fields.length);
  const share = parseInt(target.dataset.values.substr(2 * (row * fields.length + dimension), 2), 16) / 254;
  const value = +history.reach ? ((2 * share - 1) * history.reach).toFixed(4) : share.toFixed(2);
  target.title = `Dimension ${dimension} (${fields[dimension]}): ${value}`;
}

export default function ({ data }) {
  sticky = data.sticky;
  if (!window.canvizOrders) {
    window.canvizOrders = new Set();
    followLinks();
    followControls();
    followMarks();
    addEventListener("scroll", ({ target }) => target === scroller() && (scrolled = target.scrollTop), true);
    addEventListener("mousemove", nameCell);
    addEventListener("popstate", returned);
    remember();
  }
  // The server's own orders, each of which is obeyed once.
  if (data.order && !window.canvizOrders.has(data.order.id)) {
    window.canvizOrders.add(data.order.id);
    setTimeout(() => go(resolve(data.order.link)));
  }
}
