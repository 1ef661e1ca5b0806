// Whatever changes what is to be shown asks for the page to be drawn again. Requests of one moment share a drawing.

let draw = () => {};
let isAskedFor = false;

/** @param {() => void} drawing */
export function drawWith(drawing) {
  draw = drawing;
  redraw();
}

export function redraw() {
  if (isAskedFor) return;
  isAskedFor = true;
  queueMicrotask(() => {
    isAskedFor = false;
    draw();
  });
}
