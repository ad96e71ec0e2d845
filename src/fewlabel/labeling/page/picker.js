// The list of classes, and the field that finds one by name or makes a new one.

import { button, byId, changeTest, fill, html } from "./dom.js";
import { state } from "./server.js";

const field = byId("name");
const hasChanged = changeTest();
const folded = (text) => text.normalize("NFKD").toLocaleLowerCase();
let place = 0; // of the highlighted option
let currentScreen;

export function colourOf(name) {
  const index = state.classes.findIndex((one) => one.name === name);
  return `oklch(72% 0.19 ${(index * 137.5 + 150) % 360})`;
}

// Returns the classes that fit the typed text, the best first, and then the text as a new class.
function options() {
  const typed = field.value.trim().replace(/\s+/g, " ").normalize("NFC");
  if (!typed) return state.classes;
  const tests = [
    (one) => one.name === typed,
    (one) => folded(one.name) === folded(typed),
    (one) => folded(one.name).startsWith(folded(typed)),
  ];
  const starting = new Set(tests.flatMap((test) => state.classes.filter(test)));
  const holding = state.classes.filter((one) => folded(one.name).includes(folded(typed)));
  const fresh = state.classes.some(tests[0]) ? [] : [{ name: typed, isNew: true }];
  return [...new Set([...starting, ...fresh, ...holding])];
}

async function pick(option) {
  const typed = field.value;
  field.value = "";
  place = 0;
  // After a new class the next may be new too, and its name may begin with a digit.
  if (option.isNew) field.focus();
  else field.blur();
  const isTaken = await currentScreen().choose(option.name);
  if (isTaken === false && typed && !field.value) {
    field.value = typed;
    field.focus();
  }
  showPicker(currentScreen());
}

export function setUpPicker(screenGetter) {
  currentScreen = screenGetter;
  const redraw = () => state && showPicker(currentScreen());
  field.onfocus = field.onblur = () => state && showHint(currentScreen());
  field.oninput = () => {
    place = 0;
    redraw();
  };
  field.onkeydown = (event) => {
    if (event.isComposing || !state) return;
    const found = options();
    if (event.key === "Escape") {
      field.value = "";
      field.blur();
    } else if (event.key === "Enter" && field.value.trim()) {
      pick(found[place] ?? found[0]);
    } else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      place = (place + found.length + (event.key === "ArrowUp" ? -1 : 1)) % found.length || 0;
    } else {
      return;
    }
    event.preventDefault();
    redraw();
  };
}

function showHint(screen) {
  const isTyping = document.activeElement === field && state.classes.length;
  byId("hint").textContent = isTyping ? "Esc goes back to the number keys." : screen.hint?.() ?? "";
}

export function showPicker(screen) {
  byId("picker").hidden = !screen.choose;
  showHint(screen);
  const [found, chosen] = [options(), screen.chosen?.() ?? []];
  if (!hasChanged(found, chosen, place, field.value)) return;
  const list = byId("classes");
  list.className = found.length > 22 ? "many" : found.length > 10 ? "several" : "";
  fill(list, found.map((option, index) => {
    const text = option.isNew ? `New class: ${option.name}` : option.name;
    const element = button(html("span", { dir: "auto" }, text), () => pick(option), {
      key: option.key,
      title: option.name,
      className: field.value.trim() && index === place ? "highlighted" : "",
      ariaPressed: chosen.includes(option.name),
    });
    if (!option.isNew) element.append(html("small", {}, String(option.count)));
    if (state.view === "boxes" && !option.isNew) {
      element.style.borderLeft = `5px solid ${colourOf(option.name)}`;
    }
    return element;
  }));
}
