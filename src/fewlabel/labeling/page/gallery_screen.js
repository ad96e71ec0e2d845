// All answers, by class and with the doubtful ones first. A click opens one to change it.

import { button, changeTest, counted, fill, html, namesOf, quiet } from "./dom.js";
import { get, report, state } from "./server.js";
import { menu, tile } from "./tiles.js";

const SCREENFUL = 40;
const SKIPPED = Symbol("skipped");

export function galleryScreen(frame, { shown = null, start = 0 }) {
  const element = html("div", { className: "grid" });
  const isStale = changeTest();
  const reopen = (options) => frame.open("gallery", { shown, start, ...options });

  function captionOf({ marks }) {
    if (!marks) return "skipped";
    return state.view === "boxes" ? counted(marks.length, "box", "boxes") : namesOf(marks);
  }

  function answerTile(item) {
    const open = () => frame.open("one", { item, back: () => reopen(), tab: "gallery" });
    const own = tile(item, open, captionOf(item));
    own.classList.toggle("doubtful", item.doubtful);
    return own;
  }

  async function load() {
    const skipped = shown === SKIPPED;
    const { items, total } = await get("gallery", { label: skipped ? null : shown, skipped, start });
    if (start && start >= total) return reopen({ start: 0 });
    const options = [[null, "All classes"], ...state.classes.map(({ name }) => [name, name]), [SKIPPED, "Skipped"]];
    const empty = html("div", { className: "empty" }, quiet("No answers here yet."));
    fill(
      element,
      html("div", { className: "bar" },
        html("h2", {}, counted(total, "answer")),
        menu("Answers to show", options, shown, (picked) => reopen({ shown: picked, start: 0 }))),
      html("div", { className: "tiles" }, items.length ? items.map(answerTile) : empty),
      html("div", { className: "actions" },
        button("Previous", () => reopen({ start: start - SCREENFUL }), { disabled: !start }),
        button("Next", () => reopen({ start: start + SCREENFUL }), { disabled: start + SCREENFUL >= total }),
        quiet("Click an answer to change it. Orange ones come first: the model disagrees with them.")),
    );
  }

  function update() {
    if (isStale(state.revision, state.reading, state.learning)) load().catch((error) => report(error.message));
  }

  return { element, update };
}
