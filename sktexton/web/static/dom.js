export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

let toastTimer;

export function say(text, seconds = 8) {
  ($("dialog[open]") ?? document.body).append($("#toast")); // A dialog hides all outside it.
  $("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), 1000 * seconds);
}

const kindOf = (node) => `${node.nodeName} ${node.id || node.dataset?.key || node.dataset?.do || ""}`;

// Make an element like a fresh one, but keep its nodes, and so the focus, a press or typed text.
export function morph(element, fresh) {
  for (const { name } of [...element.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") element.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
  const unused = new Map();
  for (const node of element.childNodes) {
    unused.set(kindOf(node), [...(unused.get(kindOf(node)) ?? []), node]);
  }
  const children = [...fresh.childNodes].map((wanted) => {
    const node = unused.get(kindOf(wanted))?.shift() ?? wanted;
    if (node === wanted) return node;
    if (node.nodeType === Node.ELEMENT_NODE) morph(node, wanted);
    else if (node.data !== wanted.data) node.data = wanted.data;
    return node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  // Moving a node blurs it, so the one that holds the focus stays, and the others go around it.
  const held = children.findIndex((node) => node.contains(document.activeElement));
  let next = null;
  for (const [at, node] of [...children.entries()].reverse()) {
    if (at !== held && (node.parentNode !== element || node.nextSibling !== next)) {
      element.insertBefore(node, next);
    }
    next = node;
  }
}
