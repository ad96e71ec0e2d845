// Keys and clicks. Letters only ever type a name; digits, by their place on the keyboard, choose.

import { byId } from "./dom.js";
import { state } from "./server.js";

export function listenToInput(currentScreen, step) {
  // The second click of a double click would answer for an image that nobody has seen.
  document.addEventListener("click", (event) => {
    const target = event.target.closest("button");
    target?.blur(); // or the next Enter would press it again
    if (event.detail > 1 && target && !target.closest(".repeats")) event.stopPropagation();
  }, true);

  document.addEventListener("keydown", (event) => {
    const screen = currentScreen();
    if (!screen || event.isComposing || event.defaultPrevented) return;
    if (handle(event, screen, step)) event.preventDefault();
  });
}

function handle(event, screen, step) {
  const { target, key } = event;
  const isInName = target === byId("name");
  if (target.matches("input, select") && !(isInName && !target.value)) return false;
  if (target.matches("button, a") && ["Enter", " "].includes(key)) return event.repeat;

  const isAltGr = event.getModifierState("AltGraph");
  if ((event.ctrlKey || event.metaKey) && !isAltGr) {
    const letter = /^[a-z]$/i.test(key) ? key.toUpperCase() : event.code.replace("Key", "");
    if (letter !== "Z" && letter !== "Y") return false;
    step(letter === "Y" || event.shiftKey ? "redo" : "undo");
    return true;
  }
  if (event.repeat && !key.startsWith("Arrow")) return !isInName && key !== "Tab";
  if (isInName) return ["Enter", " "].includes(key) && screen.onKey?.(event);
  if (screen.onKey?.(event)) return true;
  if (key === "Backspace" && state.view !== "boxes") {
    step("undo");
    return true;
  }
  if (!screen.choose) return false;

  const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
  const pressed = event.shiftKey ? `⇧${digit}` : digit;
  const keyed = state.classes.find((one) => one.key === pressed);
  if (keyed) {
    screen.choose(keyed.name);
    return true;
  }
  // The character itself then goes into the field.
  if ([...key].length === 1 || key === "Process" || key === "Dead") byId("name").focus();
  return key === "/";
}
