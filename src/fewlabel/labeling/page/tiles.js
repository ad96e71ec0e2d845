// The small pictures of the grid and the gallery.

import { boxShape } from "./box_canvas.js";
import { html, svg } from "./dom.js";
import { pictureOf } from "./server.js";

export function tile(item, onclick, caption) {
  const [width, height] = item.size;
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}` },
    svg("image", { href: pictureOf(item.name, 320), width, height }),
    (item.marks ?? []).filter((mark) => mark.box).map((mark) => boxShape(mark)),
  );
  const properties = { className: "tile", title: item.name, onclick };
  return html("button", properties, picture, caption && html("span", { dir: "auto" }, caption));
}

// Resolves once the items' pictures have come, or have failed to.
export function loaded(items) {
  const pictures = items.map(({ name }) => Object.assign(new Image(), { src: pictureOf(name, 320) }));
  return Promise.allSettled(pictures.map((picture) => picture.decode()));
}

// Returns a menu of [value, text] pairs.
export function menu(label, options, value, onPick) {
  const element = html("select", { ariaLabel: label }, options.map(([, text]) => html("option", {}, text)));
  element.selectedIndex = Math.max(0, options.findIndex(([own]) => own === value));
  element.onchange = () => {
    element.blur();
    onPick(options[element.selectedIndex][0]);
  };
  return element;
}
