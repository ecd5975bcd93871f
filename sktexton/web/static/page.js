// The server draws every view from its address. This fetches views with the token, and shows them.
import { $, $$, morph, say } from "./dom.js";

export const STOPPED = "The server does not answer. Start sktexton serve again, and open its new link.";
const SLOW = "Searching… The very first search also compiles, for up to a minute.";
const POLL_MILLISECONDS = 800;
const address = () => location.pathname + location.search;
let shown = address(); // The address that the view was drawn for.
let turn = 0; // Only the latest change is drawn.
let slowTimer, pollTimer;

export function ask(url, options = {}) {
  return fetch(url, { ...options, headers: { Authorization: `Bearer ${localStorage.token}` } });
}

export function setBusy(isBusy) {
  document.body.classList.toggle("busy", isBusy);
  clearTimeout(slowTimer);
  if (isBusy) slowTimer = setTimeout(() => say(SLOW, 60), 2500);
  else if ($("#toast").textContent === SLOW) say("");
}

async function fetchPage(url) {
  try {
    const page = new DOMParser().parseFromString(await (await ask(url)).text(), "text/html");
    return $("#page", page) ? page : say("Something went wrong. The terminal may say what.", 20);
  } catch {
    return say(STOPPED, 60);
  }
}

// If the control that had the focus has gone, the one that has taken its place gets it.
function focusKeeper() {
  const active = document.activeElement;
  if (!$("main").contains(active)) return () => {};
  const within = active.closest("#alike") ? "#alike" : "main"; // Sections above it come and go.
  const peers = active.dataset.do ? `${within} [data-do="${active.dataset.do}"]` : `${within} li > a`;
  const place = active.id === "more" ? $$("#hits li > a").length : $$(peers).indexOf(active);
  return () => {
    if (active.isConnected && active.id !== "more") return;
    const others = $$(active.id === "more" ? "#hits li > a" : peers);
    (others[place] ?? others.at(-1) ?? $("main")).focus({ preventScroll: true });
  };
}

function draw(page, isNewView) {
  const refocus = isNewView ? () => $("main").focus({ preventScroll: true }) : focusKeeper();
  document.title = page.title;
  if (isNewView) $("main").replaceChildren();
  morph($("#page"), $("#page", page));
  refocus();
  dispatchEvent(new Event("drawn"));
}

export async function redraw({ isNewView = false, scroll } = {}) {
  const mine = ++turn;
  clearTimeout(pollTimer);
  shown = address();
  setBusy(true);
  const page = await fetchPage(shown);
  if (mine !== turn) return;
  setBusy(false);
  if (!page) return;
  draw(page, isNewView);
  if (scroll !== undefined) scrollTo(0, scroll);
  watch();
}

function push(url) {
  history.replaceState({ ...history.state, scroll: scrollY }, "");
  history.pushState(null, "", url);
}

export function go(url) {
  push(url);
  return redraw({ isNewView: true, scroll: 0 });
}

export function change(edit, fragment = "") {
  const parameters = new URLSearchParams(location.search);
  parameters.delete("page"); // The list is another now.
  edit(parameters);
  push(`?${parameters}${fragment}`);
  return redraw();
}

// Bring the view up to date quietly. A list of hits stays, so that nothing moves under a mark.
export async function poll() {
  clearTimeout(pollTimer);
  if (document.body.matches(".busy")) return; // That redraw goes on watching.
  const mine = ++turn;
  const isSearch = Boolean($(".search"));
  const page = await fetchPage(isSearch ? "/files" : address());
  if (mine !== turn || !page) return;
  if (isSearch && $("#progress", page)) morph($("#progress"), $("#progress", page));
  else draw(page, false);
  watch();
}

function watch() {
  if ($("[data-updating=yes], [data-working]")) pollTimer = setTimeout(poll, POLL_MILLISECONDS);
}

export function start() {
  const url = new URL(location);
  if (url.searchParams.has("token") && !$("#refusal")) localStorage.token = url.searchParams.get("token");
  if (url.searchParams.has("token") || url.searchParams.has("ticket")) {
    for (const name of ["token", "ticket"]) url.searchParams.delete(name);
    history.replaceState(null, "", url);
    shown = address();
  }
  addEventListener("popstate", ({ state }) => {
    if (address() === shown) return dispatchEvent(new Event("drawn"));
    redraw({ isNewView: true, scroll: state?.scroll ?? 0 });
  });
  // A person who comes back from the file manager, or another tab, may have changed something.
  addEventListener("focus", poll);
  if ($("#refusal")) return redraw();
  dispatchEvent(new Event("drawn"));
  watch();
}
