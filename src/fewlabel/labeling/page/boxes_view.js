// The view that draws and corrects boxes, by pointer and by keys.

import { boxCanvas } from "./box_canvas.js";
import { boxDraft } from "./box_draft.js";
import { ensureClass } from "./class_views.js";
import { button, byId, counted, html } from "./dom.js";
import { area, holds, shifted, tidied } from "./geometry.js";
import { report, state } from "./server.js";

const ALL_EDGES = [0, 1, 2, 3];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const LEAST_DRAG = 4; // px on the screen; less is a click
const drafts = new Map(); // by image, so that a look at another screen loses no box
let lastLabel = null; // new boxes take it, from image to image

export function boxesView(item, source, { onEdit }) {
  const canvas = boxCanvas(source, item.size);
  const kept = item.marks ? null : drafts.get(item.name);
  const draft = kept?.isEdited() ? kept : boxDraft(item);
  if (!item.marks) drafts.set(item.name, draft);
  let drag = null;
  let isTouched = false;

  function currentLabel() {
    const names = state.classes.map((one) => one.name);
    return names.includes(lastLabel) ? lastLabel : names[0] ?? "";
  }

  function changed(result = true) {
    canvas.draw(draft.marks, draft.selected);
    onEdit();
    return result;
  }

  function remove(mark = draft.selected) {
    if (mark) draft.replace(mark, null);
    changed();
  }

  function draggedBox(point) {
    if (!drag.mark) return tidied([...drag.start, ...point], item.size);
    const shift = point.map((value, i) => value - drag.start[i]);
    return shifted(drag.mark.box, drag.edges, shift, item.size);
  }

  canvas.element.onpointerdown = (event) => {
    byId("name").blur();
    const start = canvas.pointOf(event);
    isTouched = true;
    if (event.button === 2) return remove(draft.at(start));
    const edges = event.target.dataset.edges?.split(",").map(Number);
    const isOnSelected = edges || (draft.selected && holds(draft.selected.box, start));
    const pans = event.button === 1 || event.shiftKey || pan.ariaPressed === "true";
    drag = { start, pans, mark: isOnSelected ? draft.selected : null, edges: edges ?? ALL_EDGES };
    canvas.element.setPointerCapture(event.pointerId);
    event.preventDefault();
  };

  canvas.element.onpointermove = (event) => {
    if (!drag || !event.isPrimary) return;
    const point = canvas.pointOf(event);
    const shift = point.map((value, i) => value - drag.start[i]);
    if (drag.pans) return canvas.panBy(shift);
    drag.hasMoved ||= Math.hypot(...shift) > LEAST_DRAG * canvas.pixel();
    if (!drag.hasMoved) return;
    const mark = { label: drag.mark?.label ?? currentLabel(), box: draggedBox(point) };
    canvas.draw([...draft.marks.filter((one) => one !== drag.mark), mark], mark);
  };

  canvas.element.onpointerup = (event) => {
    if (drag && !drag.pans) {
      const box = draggedBox(canvas.pointOf(event));
      const isThin = Math.min(box[2] - box[0], box[3] - box[1]) < 1;
      if (!drag.hasMoved) draft.selected = draft.at(drag.start);
      else if (!isThin && drag.mark) draft.replace(drag.mark, { ...drag.mark, box });
      else if (!isThin) draft.add(box, currentLabel());
      if (draft.selected && !draft.selected.label) byId("name").focus();
    }
    drag = null;
    changed();
  };
  canvas.element.onpointercancel = () => changed((drag = null));
  canvas.element.oncontextmenu = (event) => event.preventDefault();

  function onKey({ key, code, shiftKey }) {
    const { marks, selected } = draft;
    if (key === "Delete" || key === "Backspace") {
      if (shiftKey) draft.clear();
      remove();
    } else if (key in ARROWS) {
      const shift = ARROWS[key].map((by) => by * canvas.pixel() * (selected ? 2 : -60));
      if (!selected) return canvas.panBy(shift) ?? true;
      const box = shifted(selected.box, shiftKey ? [2, 3] : ALL_EDGES, shift, item.size);
      if (area(box) >= 1) draft.replace(selected, { ...selected, box });
    } else if (code === "Period" || code === "Comma") {
      const place = marks.indexOf(selected);
      draft.selected = code === "Period" ? marks[(place + 1) % marks.length] : marks.at(Math.max(place, 0) - 1);
    } else if (key === "Escape" && selected) {
      draft.selected = null;
    } else if (["+", "=", "-"].includes(key) && !code.startsWith("Digit")) {
      canvas.zoomBy(key === "-" ? 1 / 1.5 : 1.5);
    } else {
      return false;
    }
    return changed();
  }

  async function choose(label) {
    isTouched = true;
    if (!(await ensureClass(label))) return false;
    lastLabel = label;
    const { selected } = draft;
    for (const mark of draft.marks.filter((one) => !one.label || one === selected)) {
      draft.replace(mark, { ...mark, label });
    }
    return changed();
  }

  function marks() {
    if (draft.marks.every((mark) => mark.label)) return draft.marks;
    report("Give the boxes a class first: type its name.");
    return null;
  }

  const pan = button("Pan", () => (pan.ariaPressed = pan.ariaPressed !== "true"), {
    title: "Drag to move the image. Shift does it too.",
  });
  const [value, max] = draft.guessCounts();
  const slider = html("input", { type: "range", max, value, title: "Fewer or more of the model's boxes" });
  slider.oninput = () => {
    draft.showGuesses(slider.valueAsNumber);
    canvas.draw(draft.marks, null);
  };
  slider.onchange = () => changed(slider.blur());
  const tools = html(
    "span",
    { className: "tools repeats" },
    max && html("label", { className: "quiet" }, "Guesses", slider),
    button("Delete box", () => remove(), { key: "Del" }),
    button("Clear all", () => changed(draft.clear())),
    button("−", () => canvas.zoomBy(1 / 1.5), { ariaLabel: "Zoom out" }),
    button("+", () => canvas.zoomBy(1.5), { ariaLabel: "Zoom in" }),
    pan,
  );
  canvas.draw(draft.marks, null);
  return {
    stage: html("div", { className: "stage" }, canvas.element),
    hint: "Drag to draw. Click a box to change it; right-click deletes.",
    tools,
    onKey,
    choose,
    marks,
    chosen: () => [draft.selected?.label ?? currentLabel()],
    isEdited: () => isTouched || draft.isEdited(),
    undo: () => changed(draft.undo()),
    redo: () => changed(draft.redo()),
    acceptText() {
      const count = draft.marks.length;
      return count ? `Save ${counted(count, "box", "boxes")}` : "Mark as empty";
    },
  };
}
