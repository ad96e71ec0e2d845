// Making elements. Strings become text nodes, so a user's text is never read as markup.

export const byId = (id) => document.getElementById(id);

export function html(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  fill(element, ...children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter(Boolean));
}

export function button(text, onclick, { key, ...properties } = {}) {
  return html("button", { onclick, ...properties }, key && html("kbd", {}, key), text);
}

export const quiet = (text) => html("p", { className: "quiet" }, text);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const namesOf = (marks) => marks.map((mark) => mark.label).join(", ") || "none";

export function counted(count, noun, plural = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
}

// Returns a test of whether its values differ from last time, so that a poll redraws nothing.
export function changeTest() {
  let last;
  return (...values) => last !== (last = JSON.stringify(values));
}
