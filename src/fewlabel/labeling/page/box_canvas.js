// An image with boxes on it, which can be zoomed and panned.

import { fill, svg } from "./dom.js";
import { clamp } from "./geometry.js";
import { colourOf } from "./picker.js";

const HANDLES = [[0, 1], [2, 1], [0, 3], [2, 3], [0], [1], [2], [3]]; // the edges that each moves
const MOST_ZOOM = 40;

export function boxShape({ label, box: [x1, y1, x2, y2] }, className = "") {
  const place = { x: x1, y: y1, width: x2 - x1, height: y2 - y1 };
  return svg("rect", { ...place, stroke: colourOf(label), class: `box ${className}` });
}

export function boxCanvas(source, [width, height]) {
  const layer = svg("g");
  const picture = svg("image", { href: source, width, height, preserveAspectRatio: "none" });
  const element = svg("svg", { id: "canvas" }, picture, layer);
  let [zoom, centre] = [1, [width / 2, height / 2]];
  let redraw = () => {};

  const pixel = () => 1 / (element.getScreenCTM()?.a || 1); // of the screen, in the image's

  function look(newZoom, [x, y]) {
    zoom = clamp(newZoom, 1, MOST_ZOOM);
    const [across, down] = [width / zoom / 2, height / zoom / 2];
    centre = [clamp(x, across, width - across), clamp(y, down, height - down)];
    const shown = [centre[0] - across, centre[1] - down, 2 * across, 2 * down];
    element.setAttribute("viewBox", shown.join(" "));
    redraw();
  }

  function handle(box, edges) {
    const [cx, cy] = [0, 1].map((axis) => {
      const edge = edges.find((one) => one % 2 === axis);
      return edge === undefined ? (box[axis] + box[axis + 2]) / 2 : box[edge];
    });
    return svg("circle", { cx, cy, r: 4 * pixel(), "stroke-width": 10 * pixel(), "data-edges": edges });
  }

  function draw(marks, selected) {
    redraw = () => draw(marks, selected);
    const size = 12 * pixel();
    const style = { "font-size": size, "stroke-width": size / 4 };
    fill(
      layer,
      marks.map((mark) => boxShape(mark, mark === selected ? "selected" : mark.isGuess ? "guess" : "")),
      marks.map(({ label, box: [x, y] }) => {
        return svg("text", { x, y: Math.max(size, y - size / 3), fill: colourOf(label), ...style }, label);
      }),
      selected && HANDLES.map((edges) => handle(selected.box, edges)),
    );
  }

  function pointOf(event) {
    const inverse = element.getScreenCTM().inverse();
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(inverse);
    return [x, y];
  }

  function zoomBy(factor, about = centre) {
    const kept = zoom / clamp(zoom * factor, 1, MOST_ZOOM);
    look(zoom * factor, centre.map((value, i) => about[i] + (value - about[i]) * kept));
  }

  element.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoomBy(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 400)), pointOf(event));
  }, { passive: false });
  new ResizeObserver(() => redraw()).observe(element);
  look(zoom, centre);
  const panBy = (shift) => look(zoom, centre.map((value, i) => value - shift[i]));
  return { element, draw, pixel, pointOf, zoomBy, panBy };
}
