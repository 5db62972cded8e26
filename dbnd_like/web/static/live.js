// The server draws every page. This keeps an open one current, by swapping in the parts of it that have changed.

const main = document.querySelector("main");
const shown = new Map([...main.querySelectorAll("[data-part]")].map((part) => [part.id, part.innerHTML]));
let timer;
let newest = 0;
let isPressed = false;

// Swapping would swallow a click, drop a selection or close a menu.
function isInUse(part) {
  const selection = getSelection();
  const holdsSelection = !selection.isCollapsed && part.contains(selection.anchorNode);
  return isPressed || holdsSelection || part.querySelector("select:focus");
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
      if (!wasAsked && isInUse(old)) {
        isBehind = true;
        continue;
      }
      const focused = old.contains(document.activeElement) && document.activeElement.getAttribute("href");
      shown.set(part.id, part.innerHTML);
      old.replaceChildren(...part.childNodes);
      if (focused) old.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
    }
    if (!isBehind) main.dataset.refresh = page.dataset.refresh;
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
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.getAttribute("href"));
  await update(true);
  document.querySelector("#task h2")?.scrollIntoView({ block: "nearest" });
});
document.addEventListener("change", (event) => event.target.form.submit());
document.addEventListener("pointerdown", () => (isPressed = true));
for (const name of ["pointerup", "pointercancel"]) document.addEventListener(name, () => (isPressed = false));
addEventListener("popstate", () => update(true));

const [canvas, selected] = [document.getElementById("graph"), document.querySelector(".box.selected")];
if (selected) {
  const [outer, inner] = [canvas.getBoundingClientRect(), selected.getBoundingClientRect()];
  canvas.scrollBy(Math.max(0, inner.right - outer.right + 40), Math.max(0, inner.bottom - outer.bottom + 40));
}
schedule();
