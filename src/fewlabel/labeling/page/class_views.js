// The views that label a whole image: with one class, or with any number.

import { html, namesOf, percent } from "./dom.js";
import { change, state } from "./server.js";

let added = 0; // classes, by `ensureClass`

function stageFor(source) {
  const picture = html("img", { id: "picture", src: source, alt: "The image to label" });
  return html("div", { className: "stage" }, picture);
}

export function classView(item, source, { submit }) {
  const marks = item.marks ?? item.guess?.marks;
  const sure = item.guess ? ` (${percent(item.guess.confidence)} sure)` : "";
  return {
    stage: stageFor(source),
    hint: "Press a number, click a class, or type its name.",
    marks: () => marks,
    acceptText: () => marks && `${item.marks ? "Keep" : "Yes,"} ${namesOf(marks)}${sure}`,
    chosen: () => (marks ?? []).map((mark) => mark.label),
    choose: (label) => submit([{ label }]),
  };
}

export function labelsView(item, source, { onEdit }) {
  const ticked = new Set((item.marks ?? item.guess?.marks ?? []).map((mark) => mark.label));
  const marks = () => [...ticked].map((label) => ({ label }));
  let isEdited = false;
  return {
    stage: stageFor(source),
    hint: "Tick every class in the image, then press Enter.",
    marks,
    acceptText: () => (ticked.size ? `Save: ${namesOf(marks())}` : "None of the classes"),
    chosen: () => [...ticked],
    isEdited: () => isEdited,
    async choose(label) {
      isEdited = true;
      if (!(await ensureClass(label))) return false;
      if (!ticked.delete(label)) ticked.add(label);
      onEdit();
      return true;
    },
  };
}

// Makes a class if it is new, and tells whether it exists now.
export function ensureClass(name) {
  return state.classes.some((one) => one.name === name) || change("class", { new: name }, () => (added += 1));
}

// Like the revision, but naming a class in the middle of an answer does not count.
export const answersRevision = () => state.revision - added;
