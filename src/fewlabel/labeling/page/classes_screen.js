// Adding, renaming, merging and deleting classes.

import { button, changeTest, counted, fill, html, quiet } from "./dom.js";
import { change, state } from "./server.js";
import { menu } from "./tiles.js";

function nameForm(name, action, onName) {
  const field = html("input", { value: name, maxLength: 200, dir: "auto", required: true });
  field.ariaLabel = name ? `Name of ${name}` : (field.placeholder = "A new class");
  const onsubmit = (event) => {
    event.preventDefault();
    if (field.value !== name) onName(field.value);
  };
  return html("form", { onsubmit }, field, html("button", {}, action));
}

function classRow({ name, key, count }) {
  const rename = (to) => change("class", { old: name, new: to });
  const others = state.classes.filter((one) => one.name !== name).map((one) => [one.name, one.name]);
  return html(
    "li",
    {},
    html("kbd", { className: key ? "" : "blank" }, key),
    nameForm(name, "Rename", rename),
    quiet(counted(count, "label")),
    menu(`Merge ${name} into`, [[null, "Merge into…"], ...others], null, (to) => to && rename(to)),
    button("Delete", () => change("class", { old: name })),
  );
}

export function classesScreen() {
  const element = html("div", { className: "sheet" });
  const hasChanged = changeTest();

  async function add(name) {
    if (await change("class", { new: name })) element.querySelector(":scope > form input").focus();
  }

  function update() {
    if (!hasChanged(state.classes, state.text)) return;
    fill(
      element,
      html("h2", {}, "Classes"),
      quiet("Deleting a class takes it off its images. Undo takes back any change here."),
      html("ul", { id: "class-list" }, state.classes.map(classRow)),
      nameForm("", "Add", add),
      state.view !== "boxes" && state.text === "off" &&
        button("Search and guess by name (downloads 750 MB once)", () => change("text")),
    );
  }

  return { element, update };
}
