// The server draws every page. This keeps an open one current, and changes no more of it than it has to: what the
// reader has scrolled, unfolded or focused stays as it is.

const main = document.querySelector("main");
const shown = new Map([...main.querySelectorAll("[data-part]")].map((part) => [part.id, part.innerHTML]));
let timer;
let newest = 0;
let isPressed = false;

// A change would swallow a click, drop a selection or close a menu.
function isInUse(part) {
  const selection = getSelection();
  const holdsSelection = !selection.isCollapsed && part.contains(selection.anchorNode);
  return isPressed || holdsSelection || part.querySelector("select:focus");
}

function isAtEnd(element) {
  return element.scrollHeight - element.scrollTop - element.clientHeight < 4;
}

// A long log loses its middle as it grows. That has to wait while somebody has scrolled back in it.
function wouldShift(old, fresh) {
  return [...old.querySelectorAll("[data-follow]")].some((log) => {
    const lines = log.textContent.slice(0, log.textContent.lastIndexOf("\n") + 1);
    return !isAtEnd(log) && fresh.querySelector(`#${log.id}`)?.textContent.startsWith(lines) === false;
  });
}

// Not `node.id`, which on a form is its field of that name.
const idOf = (node) => node.getAttribute?.("id");

// Makes the children of `old` like those of `fresh`. Children are paired by id, and else in order.
function morph(old, fresh) {
  const freshIds = new Set([...fresh.children].map(idOf));
  for (const child of [...old.children]) if (idOf(child) && !freshIds.has(idOf(child))) child.remove();
  const named = new Map([...old.children].map((child) => [idOf(child), child]));
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const twin = idOf(child) ? named.get(idOf(child)) : next;
    if (twin?.parentNode !== old || twin.nodeName !== child.nodeName || idOf(twin) !== idOf(child)) {
      old.insertBefore(child, next);
      continue;
    }
    while (next !== twin) next = removed(next);
    next = twin.nextSibling;
    if (twin.isEqualNode(child)) continue;
    if (child.nodeType !== Node.ELEMENT_NODE) {
      twin.data = child.data;
      continue;
    }
    for (const name of twin.getAttributeNames()) if (name !== "open" && !child.hasAttribute(name)) twin.removeAttribute(name);
    for (const { name, value } of child.attributes) if (twin.getAttribute(name) !== value) twin.setAttribute(name, value);
    morph(twin, child);
  }
  while (next) next = removed(next);
}

function removed(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

// Logs and tracebacks show their end, until the reader scrolls away from it.
function followingEnds(change) {
  const logs = () => [...main.querySelectorAll("[data-follow]")];
  const scrolledBack = logs().filter((log) => !isAtEnd(log));
  change();
  for (const log of logs()) if (!scrolledBack.includes(log)) log.scrollTop = log.scrollHeight;
}

// An address such as /runs/last comes to mean something else, so a page gives one that stays what the reader sees.
function pin(page) {
  if (page.dataset.address) history.replaceState(null, "", page.dataset.address);
}

async function update(wasAsked) {
  clearTimeout(timer);
  const turn = ++newest;
  const began = performance.now();
  const response = await fetch(location.href).catch(() => null);
  const text = await response?.text().catch(() => null);
  if (turn !== newest) return;
  document.getElementById("offline").hidden = Boolean(text);
  if (text) {
    const page = new DOMParser().parseFromString(text, "text/html").querySelector("main");
    const parts = [...(page?.querySelectorAll("[data-part]") ?? [])];
    if (parts.map((part) => part.id).join() !== [...shown.keys()].join()) return location.reload();
    let isBehind = false;
    for (const part of parts.filter((part) => part.innerHTML !== shown.get(part.id))) {
      const old = document.getElementById(part.id);
      if (!wasAsked && (isInUse(old) || wouldShift(old, part))) {
        isBehind = true;
        continue;
      }
      shown.set(part.id, part.innerHTML);
      followingEnds(() => morph(old, part));
    }
    if (!isBehind) main.dataset.refresh = page.dataset.refresh;
    pin(page);
    main.dispatchEvent(new CustomEvent("updated", { detail: { wasAsked } }));
  }
  schedule(performance.now() - began);
}

// A page that is slow to draw is asked for less often, so that it takes little from the run it shows.
function schedule(cost = 0) {
  const pause = 1000 * main.dataset.refresh;
  if (pause) timer = setTimeout(() => (document.hidden ? schedule() : update(false)), Math.max(pause, 5 * cost));
}

document.addEventListener("click", async (event) => {
  const link = event.target.closest("[data-in-place] a:not([target], [data-leave])");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.getAttribute("href"));
  await update(true);
  if (!("stay" in link.dataset)) document.querySelector("#task h2")?.scrollIntoView({ block: "nearest" });
});
document.addEventListener("change", (event) => event.target.form.submit());
document.addEventListener("pointerdown", () => (isPressed = true));
for (const name of ["pointerup", "pointercancel"]) document.addEventListener(name, () => (isPressed = false));
addEventListener("popstate", () => update(true));
// After Back, a browser fills a form as the reader left it, which is not what the page shows.
addEventListener("pageshow", () => [...document.forms].forEach((form) => form.reset()));

for (const log of main.querySelectorAll("[data-follow]")) log.scrollTop = log.scrollHeight;
pin(main);
schedule();
