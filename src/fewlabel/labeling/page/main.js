// The frame of the page: the header, the screen that is open, and polling.

import { classesScreen } from "./classes_screen.js";
import { byId, fill, quiet } from "./dom.js";
import { finishScreen } from "./finish_screen.js";
import { galleryScreen } from "./gallery_screen.js";
import { gridScreen } from "./grid_screen.js";
import { listenToInput } from "./input.js";
import { showNotices } from "./notices.js";
import { oneScreen } from "./one_screen.js";
import { setUpPicker, showPicker } from "./picker.js";
import { showProgress } from "./progress.js";
import { change, onChange, poll, state } from "./server.js";

// A screen has an `element` and `update()`. It may have `choose(name)`, `chosen()`, `hint()`,
// `onKey(event)` and `close()`.
const SCREENS = {
  one: oneScreen,
  grid: gridScreen,
  gallery: galleryScreen,
  classes: classesScreen,
  finish: finishScreen,
};
const tabs = document.querySelectorAll("[data-screen]");
let screen = null;
let isClosed = false;

const frame = {
  open(name, options = {}) {
    screen?.close?.();
    screen = SCREENS[name](frame, options);
    for (const tab of tabs) tab.ariaCurrent = tab.dataset.screen === (options.tab ?? name);
    fill(byId("screen"), screen.element);
    show();
  },
  showPicker: () => screen && showPicker(screen),
  close(text) {
    isClosed = true;
    screen.close?.();
    document.body.className = "closed";
    fill(document.body, quiet(text));
  },
};

function show() {
  if (isClosed) return;
  showNotices();
  if (!state) return;
  if (!screen) return frame.open("one");
  const skipped = state.skipped ? `, ${state.skipped} skipped` : "";
  const place = state.pending ? "" : ` in ${state.file}`;
  byId("saved").textContent = `${state.saved} saved${place}${skipped}`;
  for (const action of ["undo", "redo"]) {
    byId(action).disabled = !state[action];
    byId(action).title = state[action] ? `${byId(action).textContent} ${state[action]}` : "";
  }
  document.querySelector("[data-screen=grid]").hidden = state.view === "boxes";
  screen.update();
  showPicker(screen);
  showProgress();
}

async function keepPolling() {
  if (isClosed) return;
  await poll();
  const isWorking = !state || state.reading || state.learning;
  setTimeout(keepPolling, isWorking ? 400 : 1500);
}

function step(action) {
  if (screen?.[action]?.()) return; // a screen's unsaved edits come first
  if (state?.[action]) change(action);
}

for (const tab of tabs) tab.onclick = () => state && frame.open(tab.dataset.screen);
for (const action of ["undo", "redo"]) byId(action).onclick = () => step(action);
setUpPicker(() => screen);
listenToInput(() => (isClosed ? null : screen), step);
onChange(show);
keepPolling();
