// Every page works without this. It keeps live parts fresh, and adds zooming by drag and search as you type.
"use strict";

const FOCUSABLE = "a, button, input, select, summary";
let latest = 0;

// Replaces each [data-live] part with the server's, keeping the keyboard's place and anything being typed or selected.
function replaceLiveParts(page) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    const selection = getSelection();
    const typed = [...part.querySelectorAll("input[type=text]")].some((input) => input.value !== input.defaultValue);
    const busy = typed || part.matches(":active") || (!selection.isCollapsed && part.contains(selection.anchorNode));
    if (!fresh || busy || fresh.isEqualNode(part)) continue;
    const place = [...part.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
    const focused = document.activeElement;
    part.replaceWith(fresh);
    // Focus never passes to something else that now stands in that place.
    const heir = fresh.querySelectorAll(FOCUSABLE)[place];
    if (heir?.isEqualNode(focused) && heir.form?.action === focused.form?.action) heir.focus({ preventScroll: true });
  }
}

async function refresh() {
  const request = ++latest;
  let page = null;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
    if (response.redirected) return location.assign(response.url);
    if (response.ok) page = new DOMParser().parseFromString(await response.text(), "text/html");
    // A proxy's own page is no answer.
    if (!page?.querySelector("[data-live]")) page = null;
  } catch {
    // Shown by the banner.
  }
  if (request !== latest) return;
  if (page) replaceLiveParts(page);
  document.getElementById("offline").hidden = page !== null;
  document.body.classList.toggle("offline", page === null);
}

// A slow page is asked for less often, so that open tabs cannot load the hub.
async function keepFresh(pause) {
  await new Promise((resolve) => setTimeout(resolve, pause));
  const start = performance.now();
  if (!document.hidden) await refresh();
  keepFresh(Math.min(30000, Math.max(2000, 20 * (performance.now() - start))));
}

function zoomByDrag(down) {
  const frame = down.target.closest("[data-zoom]");
  const plot = down.target.closest(".plot > svg");
  if (!frame || !plot || down.button !== 0) return;
  const box = plot.getBoundingClientRect();
  const share = (event) => Math.min(1, Math.max(0, (event.clientX - box.left) / box.width));
  const ends = (event) => [share(down), share(event)].sort((a, b) => a - b);
  const shade = plot.appendChild(document.createElementNS(plot.namespaceURI, "rect"));
  shade.classList.add("zooming");
  const drag = new AbortController();
  const on = (name, handler) => addEventListener(name, handler, { signal: drag.signal });
  const stop = () => (drag.abort(), shade.remove());
  on("pointermove", (event) => {
    const [left, right] = ends(event);
    Object.entries({ x: left, width: right - left, height: 1 }).forEach(([key, value]) => shade.setAttribute(key, `${100 * value}%`));
  });
  on("pointercancel", stop);
  on("pointerup", (event) => {
    stop();
    const [left, right] = ends(event);
    if ((right - left) * box.width < 8) return;
    const [span, end] = [Number(frame.dataset.span), Number(frame.dataset.end)];
    const url = new URL(frame.dataset.zoom, location.href);
    url.searchParams.set("span", Math.round((right - left) * span));
    url.searchParams.set("end", Math.round(end - (1 - right) * span));
    location.assign(url);
  });
}

let searchTimer;
function searchAsTyped({ target }) {
  if (!target.matches("input[type=search]")) return;
  clearTimeout(searchTimer);
  searchTimer = setTimeout(() => {
    history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
    refresh();
  }, 150);
}

addEventListener("pointerdown", zoomByDrag);
addEventListener("input", searchAsTyped);
addEventListener("click", ({ target }) => target.matches("[data-back]") && history.back());
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});
// A second click must not record a filter change twice.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.classList.contains("sending")) event.preventDefault();
  event.target.classList.add("sending");
});
addEventListener("pageshow", () => document.querySelectorAll(".sending").forEach((form) => form.classList.remove("sending")));

for (const field of document.querySelectorAll("[data-own-zone]")) field.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;

if (document.querySelector("[data-live]")) {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  keepFresh(2000);
}
