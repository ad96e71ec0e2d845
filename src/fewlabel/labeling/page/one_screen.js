// One image at a time: the next one, or an answered one that the gallery has opened.

import { boxesView } from "./boxes_view.js";
import { answersRevision, classView, labelsView } from "./class_views.js";
import { button, fill, html, quiet } from "./dom.js";
import { change, pictureOf, report, state } from "./server.js";

// A view draws one item. It has `stage`, `marks()`, `acceptText()` and `choose(name)`, and may have
// `tools`, `isEdited()`, `undo()`, `redo()` and `onKey(event)`.
const VIEWS = { classes: classView, labels: labelsView, boxes: boxesView };
const SIDES = { classes: 1280, labels: 1280, boxes: 4096 };
const GLANCE = 150; // ms for which an image must have been shown before it can be answered

export function oneScreen(frame, { item: opened, back }) {
  const element = html("div", { className: "one" });
  const actions = html("div", { className: "actions" });
  const revision = answersRevision();
  let item, view, seen, isReady;

  async function submit(marks) {
    if (!isReady) return false;
    const answer = { name: item.name, marks, guess: item.guess?.marks ?? null };
    return change("answer", { answers: [answer] }, () => (opened ? back() : (item = null)));
  }

  const accept = () => view.marks() && submit(view.marks());

  function showActions() {
    const text = view.acceptText();
    fill(
      actions,
      text && button(text, accept, { key: "Enter", id: "accept", className: "primary" }),
      button("Skip", () => submit(null), { key: "Space", id: "skip" }),
      opened && button("Back", back, { key: "Esc" }),
      view.tools,
    );
    frame.showPicker();
  }

  function show(next) {
    [item, isReady] = [next, false];
    const source = pictureOf(item.name, SIDES[state.view]);
    const own = (view = VIEWS[state.view](item, source, { submit, onEdit: showActions }));
    const caption = html(
      "p",
      { className: "caption quiet" },
      html("span", { id: "file", dir: "auto" }, item.name),
      item.reason && ` · ${item.reason}`,
    );
    fill(element, view.stage, caption, actions);
    element.ariaBusy = true;
    showActions();
    const picture = Object.assign(new Image(), { src: source });
    picture.decode().catch(() => report("This image cannot be read. Skip it.")).then(() => {
      setTimeout(() => {
        if (own === view && item) [isReady, element.ariaBusy] = [true, false];
      }, GLANCE);
    });
  }

  function update() {
    if (opened) return revision === answersRevision() ? item || show(opened) : back();
    const [first, second] = state.next;
    // An image stays until it is answered, or until an undo or another tab changes the answers.
    const next = seen === answersRevision() && item && item.name !== first?.name ? item : first;
    seen = answersRevision();
    if (!next) return showEnd();
    const hasFirstGuess = item && !item.guess && next.guess && !view.isEdited?.();
    if (item?.name !== next.name || hasFirstGuess) show(next);
    if (second) new Image().src = pictureOf(second.name, SIDES[state.view]);
  }

  function showEnd() {
    item = view = isReady = null;
    const text = state.reading
      ? "Reading the images. The first run also downloads the backbone."
      : "No image is left. Look through Answers, or choose Finish.";
    fill(element, html("div", { className: "empty" }, quiet(text)));
  }

  function onKey(event) {
    if (!view) return false;
    if (view.onKey?.(event)) return true;
    const action = { Enter: accept, " ": () => submit(null), Escape: back }[event.key];
    action?.();
    return Boolean(action);
  }

  return {
    element,
    update,
    onKey,
    choose: (name) => (view ? view.choose(name) : false),
    chosen: () => view?.chosen() ?? [],
    hint: () => (state.classes.length ? view?.hint : "Name the first class, and press Enter."),
    undo: () => view?.undo?.(),
    redo: () => view?.redo?.(),
  };
}
