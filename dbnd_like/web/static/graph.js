// Fitting, zooming and dragging a run's graph. The scale is kept on the canvas, so it outlasts a redrawing.

const canvas = document.getElementById("graph");
const [LEAST_AT_FIRST, MOST, STEP, MARGIN] = [0.7, 2, 1.25, 24];
const drawing = () => canvas.querySelector("svg");
const size = () => drawing().viewBox.baseVal;
let scale = 1;
let dragged = 0;

function fitting() {
  const room = parseFloat(getComputedStyle(canvas).maxHeight);
  return Math.min(1, (canvas.offsetWidth - 2 * MARGIN) / size().width, (room - 2 * MARGIN) / size().height);
}

function resize() {
  canvas.style.setProperty("--width", `${size().width * scale}px`);
}

// The point of the drawing that is at `around` stays there.
function zoom(wanted, around = middleOf(canvas)) {
  const [before, old] = [drawing().getBoundingClientRect(), scale];
  scale = Math.min(MOST, Math.max(wanted, Math.min(fitting(), LEAST_AT_FIRST)));
  resize();
  const after = drawing().getBoundingClientRect();
  const moved = (axis) => after[axis] + ((around[axis] - before[axis]) * scale) / old - around[axis];
  canvas.scrollBy(moved("x"), moved("y"));
}

function middleOf(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return { x: x + width / 2, y: y + height / 2 };
}

function revealSelected() {
  const selected = canvas.querySelector(".selected");
  const [outer, inner] = [canvas.getBoundingClientRect(), selected.getBoundingClientRect()];
  if (inner.left < outer.left || inner.right > outer.right || inner.top < outer.top || inner.bottom > outer.bottom) {
    canvas.scrollBy(middleOf(selected).x - middleOf(canvas).x, middleOf(selected).y - middleOf(canvas).y);
  }
}

document.getElementById("zoom-in").addEventListener("click", () => zoom(scale * STEP));
document.getElementById("zoom-out").addEventListener("click", () => zoom(scale / STEP));
document.getElementById("fit").addEventListener("click", () => zoom(fitting()));
document.getElementById("actual-size").addEventListener("click", () => (zoom(1), revealSelected()));
canvas.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return; // a pinch comes with Ctrl too
  event.preventDefault();
  zoom(scale * Math.exp(-event.deltaY / 300), event);
});

canvas.addEventListener("pointerdown", () => (dragged = 0));
canvas.addEventListener("pointermove", (event) => {
  if (event.buttons !== 1 || event.pointerType !== "mouse") return;
  dragged += Math.hypot(event.movementX, event.movementY);
  canvas.scrollBy(-event.movementX, -event.movementY);
});
canvas.addEventListener("click", (event) => event.detail && dragged > 8 && event.preventDefault());
canvas.addEventListener("dragstart", (event) => event.preventDefault());
document.querySelector("main").addEventListener("updated", (event) => {
  resize();
  if (event.detail.wasAsked) revealSelected();
});

zoom(Math.max(fitting(), LEAST_AT_FIRST));
revealSelected();
