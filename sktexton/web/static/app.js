// The server draws every view from its address. This changes the address, and swaps the view in.
const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
const address = () => location.pathname + location.search;
const dialog = $("dialog");
const STOPPED = "The server does not answer. Start sktexton serve again, and open its new link.";
const SLOW = "Searching… The very first search also compiles, for up to half a minute.";
let shown = address(); // The address that the main view was drawn for.
let turn = 0; // Only the latest change is drawn.
let pointerAtRest; // A view that was replaced under a press would lose the click.
let toastTimer, slowTimer, pollTimer;

function say(text, seconds = 8) {
  (dialog.open ? dialog : document.body).append($("#toast")); // A dialog hides all outside it.
  $("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), 1000 * seconds);
}

function setBusy(isBusy) {
  document.body.classList.toggle("busy", isBusy);
  clearTimeout(slowTimer);
  if (isBusy) slowTimer = setTimeout(() => say(SLOW, 60), 1500);
  else if ($("#toast").textContent === SLOW) say("");
}

async function fetchPage(url) {
  return new DOMParser().parseFromString(await (await fetch(url)).text(), "text/html");
}

// Keyboard focus goes to the same control, or to the one that has taken its place.
function focusKeeper() {
  const active = document.activeElement;
  if (!$("main").contains(active)) return () => {};
  const within = active.closest("#alike") ? "#alike" : "main"; // Sections above it come and go.
  const peers = active.id ? `#${active.id}` : `${within} [data-do="${active.dataset.do}"]`;
  const place = $$(peers).indexOf(active);
  return () => ($$(peers)[place] ?? $$(peers).at(-1) ?? $("main")).focus({ preventScroll: true });
}

function draw(page) {
  if (!$("#progress", page)) return location.reload(); // The token has changed.
  const refocus = focusKeeper();
  const wasOpen = $("#part")?.open;
  $("main").replaceWith($("main", page));
  if (wasOpen) $("#part")?.setAttribute("open", "");
  refocus();
  showLarge();
}

async function redraw() {
  const mine = ++turn;
  shown = address();
  setBusy(true);
  const page = await fetchPage(shown).catch(() => say(STOPPED, 60));
  await pointerAtRest;
  if (mine !== turn) return;
  setBusy(false);
  if (page) draw(page);
}

function change(edit) {
  const parameters = new URLSearchParams(location.search);
  edit(parameters);
  history.pushState(null, "", `?${parameters}`);
  redraw();
}

function mark(button) {
  const card = button.closest("li");
  if (card.matches(".leaving")) return;
  card.classList.add("leaving"); // The list then moves only once, when it is redrawn.
  change((parameters) => parameters.append(button.dataset.do, button.value));
}

// While work is under way, follow its progress, and redraw a view that waits for it.
async function poll() {
  clearTimeout(pollTimer);
  const state = (root) => $("[data-unsettled]", root)?.dataset.unsettled;
  const page = await fetchPage($(".search") ? "/files" : address()).catch(() => {});
  if (!page) return say(STOPPED, 60);
  if (!$("#progress", page)) return location.reload();
  $("#progress").replaceWith($("#progress", page));
  if (!$(".search") && state(page) !== state(document)) draw(page);
  watch();
}

function watch() {
  if ($("#progress").dataset.updating || $("[data-unsettled]")) pollTimer = setTimeout(poll, 800);
}

async function searchBy(file) {
  if (!file) return say("That is no file. Save the picture, or copy the picture itself.");
  const limit = Number($("#photo").dataset.limit);
  if (file.size > limit) return say(`${file.name} is too large: the limit is ${limit / 1e6} MB.`);
  const body = new FormData();
  body.append("image", file);
  setBusy(true);
  const answer = await fetch("/api/uploads", { method: "POST", body })
    .then((response) => response.json())
    .catch(() => ({ error: "That could not be sent. Is it a file, and is the server running?" }));
  if (answer.key) return location.assign(`/search?q=${answer.key}`);
  setBusy(false);
  say(`${answer.error} Try another picture.`);
}

// The address's fragment names the picture that is open beside the query, or the best copy.
const openCard = () => $$("main .cards li").find((li) => `#${li.dataset.key}` === location.hash);

function showLarge() {
  const card = openCard();
  if (!card) return dialog.close();
  const sides = new Set([$("#query") ?? card.parentElement.firstElementChild, card]);
  const figures = [...sides].map((side) => {
    const figure = document.createElement("figure");
    figure.append($(".picture", side).cloneNode(true), $(".caption", side).cloneNode(true));
    $("img", figure).src = `/api/pictures/${side.dataset.key}?large=1`;
    return figure;
  });
  $(".pair").replaceChildren(...figures);
  if (!dialog.open) dialog.showModal();
}

function step(by) {
  const cards = $$("main .cards li");
  const next = cards[cards.indexOf(openCard()) + by];
  if (next) history.replaceState(history.state, "", `#${next.dataset.key}`);
  showLarge();
}

dialog.addEventListener("close", () => {
  document.body.append($("#toast"));
  if (dialog.open || !openCard()) return;
  if (history.state === "opened") history.back();
  else history.replaceState(null, "", address());
});

const actions = {
  like: mark,
  unlike: mark,
  undo: (button) => change((parameters) => parameters.delete(button.name, button.value)),
  whole: () => change((parameters) => parameters.delete("box")),
  more: (button) => change((parameters) => parameters.set("n", button.value)),
  choose: () => $("#photo").click(),
  update(button) {
    fetch(`/api/update?prune=${button.value}`, { method: "POST" }).then(poll, () => say(STOPPED, 60));
  },
  previous: () => step(-1),
  next: () => step(1),
  close: () => dialog.close(),
  open(button) {
    history.pushState("opened", "", `#${button.value}`);
    showLarge();
  },
  copy(button) {
    const { path } = (button.closest("li") ?? openCard()).dataset;
    navigator.clipboard.writeText(path).then(() => say(`Copied ${path}`, 3), () => say(path, 20));
  },
};

addEventListener("click", (event) => {
  const button = event.target.closest("[data-do]");
  if (button) actions[button.dataset.do](button);
  const isHere = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (isHere && event.target.closest("li > a")) setBusy(true);
});

addEventListener("change", ({ target }) => {
  if (target.id === "color") change((p) => (target.checked ? p.set("color", 0) : p.delete("color")));
  if (target.id === "photo" && target.files.length) {
    searchBy(target.files[0]);
    target.value = "";
  }
});

function searchPart(box) {
  if (box[2] - box[0] >= 4 && box[3] - box[1] >= 4) return change((p) => p.set("box", box));
  say("Right must be at least 4 pixels past left, and bottom past top.");
}

addEventListener("submit", (event) => {
  if (event.target.id !== "box") return;
  event.preventDefault();
  searchPart($$("input", event.target).map((input) => input.valueAsNumber));
});

addEventListener("pointerdown", (start) => {
  pointerAtRest = new Promise((rest) => {
    onpointerup = onpointercancel = oncontextmenu = () => void setTimeout(rest);
  });
  const svg = start.button === 0 && start.target.closest("#query svg");
  if (!svg) return;
  const { width, height } = svg.viewBox.baseVal;
  const place = (event) => {
    const { x, y } = new DOMPoint(event.x, event.y).matrixTransform(svg.getScreenCTM().inverse());
    return [[x, width], [y, height]].map(([at, end]) => Math.round(Math.min(Math.max(at, 0), end)));
  };
  let box;
  svg.setPointerCapture(start.pointerId);
  svg.onpointermove = (event) => {
    if (!box && Math.hypot(event.x - start.x, event.y - start.y) < 6) return;
    const [[x, y], [u, v]] = [place(start), place(event)];
    box = [Math.min(x, u), Math.min(y, v), Math.max(x, u), Math.max(y, v)];
    const part = `M${x} ${y}H${u}V${v}H${x}Z`;
    $(".line", svg).setAttribute("d", part);
    $(".shade", svg).setAttribute("d", `M0 0H${width}V${height}H0Z${part}`);
  };
  svg.onpointerup = svg.onpointercancel = () => {
    svg.onpointermove = svg.onpointerup = svg.onpointercancel = null;
    if (box && box[2] - box[0] >= 4 && box[3] - box[1] >= 4) searchPart(box);
    else if (box) redraw();
  };
});

// Arrows step through an open picture, or else move to the nearest picture that way.
addEventListener("keydown", (event) => {
  const ways = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  const [across, down] = ways[event.key] ?? [];
  if (across === undefined || event.altKey || event.metaKey) return;
  if (dialog.open) return step(across);
  const cards = $$("main li[data-key]");
  const at = cards.indexOf(event.target.closest("li"));
  if (at < 0) return;
  event.preventDefault();
  const from = cards[at].getBoundingClientRect();
  const gap = (card) => {
    const { x, y } = card.getBoundingClientRect();
    return (y - from.y) * down > 1 ? Math.hypot(x - from.x, y - from.y) : Infinity;
  };
  const nearest = () => cards.reduce((best, card) => (gap(card) < gap(best) ? card : best), cards[at]);
  $("a", (down ? nearest() : cards[at + across]) ?? cards[at]).focus();
});

addEventListener("paste", (event) => {
  if (!event.target.closest?.("input")) searchBy(event.clipboardData.files[0]);
});
addEventListener("dragover", (event) => {
  event.preventDefault();
  $("#drop").hidden = !event.dataTransfer.types.includes("Files");
});
$("#drop").addEventListener("dragleave", () => ($("#drop").hidden = true));
addEventListener("drop", (event) => {
  event.preventDefault();
  $("#drop").hidden = true;
  searchBy(event.dataTransfer.files[0]);
});
addEventListener("popstate", () => (address() === shown ? showLarge() : redraw()));
addEventListener("pageshow", () => setBusy(false));
showLarge();
watch();
