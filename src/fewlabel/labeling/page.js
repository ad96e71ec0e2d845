// The server owns the state. Requests go one at a time, so that answers are saved in order.
const $ = (id) => document.getElementById(id);
const SPARE_KEYS = "1234567890abcdefghijklmnopqrstuvwxyz";

let state = null;
let chosen = null; // the name of an image that the user went back to
let keys = new Map(); // class by key
let queue = Promise.resolve();
let closed = false;
let undoing = 0;
const unsaved = new Set();

function element(tag, text = "", ...children) {
  const made = document.createElement(tag);
  made.append(text, ...children);
  return made;
}

const address = (card) => `image?name=${encodeURIComponent(card.name)}`;
const isOpen = (card) => card.label === null && !unsaved.has(card.name);

function current() {
  if (!state || closed || undoing) return undefined;
  return state.batch.find((card) => card.name === chosen) ?? state.batch.find(isOpen);
}

async function request(path, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  const reply = await fetch(path, options).catch(() => null);
  if (!reply || reply.status === 403) {
    throw new Error("The server has stopped. Run the command again; what was saved is kept.");
  }
  const content = await reply.json().catch(() => ({ detail: reply.statusText }));
  if (!reply.ok) throw new Error(content.detail);
  return content;
}

function send(path, body, settled = () => {}) {
  queue = queue.then(async () => {
    try {
      state = await request(path, body);
      if (body || state.error) complain(state.error);
    } catch (error) {
      if (!closed) complain(`${body ? "Not saved. " : ""}${error.message}`);
    }
    settled();
    show();
  });
  return queue;
}

function complain(text) {
  $("problem").hidden = !text;
  $("problem").textContent = text ?? "";
}

function answer(label) {
  const card = current();
  if (!card) return;
  chosen = null;
  unsaved.add(card.name);
  send("answer", { name: card.name, label }, () => unsaved.delete(card.name));
  show();
}

function confirmGuess() {
  if (current()?.guess) answer(current().guess);
}

function undo() {
  chosen = null;
  undoing += 1; // until the image is back, a key would answer for another one
  send("undo", {}, () => (undoing -= 1));
}

function move(step) {
  chosen = state?.batch[state.batch.indexOf(current()) + step]?.name ?? chosen;
  show();
}

// A class keeps its key: the first free letter of its name, else any free key.
function assignKeys(names) {
  keys = new Map([...keys].filter(([, name]) => names.includes(name)));
  const keyed = new Set(keys.values());
  for (const name of names.filter((name) => !keyed.has(name))) {
    const options = [...name.toLowerCase(), ...SPARE_KEYS];
    const key = options.find((key) => SPARE_KEYS.includes(key) && !keys.has(key));
    if (key) keys.set(key, name);
  }
}

// Nodes are kept while their content is the same, so that a click in progress is not lost.
function fill(id, items, make) {
  const content = JSON.stringify(items);
  if ($(id).dataset.content !== content) $(id).replaceChildren(...items.map(make));
  $(id).dataset.content = content;
}

function classButton({ name, count }) {
  const key = [...keys].find(([, other]) => other === name)?.[0];
  const parts = [element("kbd", key), element("span", name), element("small", count)];
  const button = element("button", ...parts);
  button.onclick = () => answer(name);
  return button;
}

function thumbnail(card) {
  const picture = Object.assign(new Image(), { src: address(card), alt: card.name });
  const open = card.guess ? `${card.guess}?` : "?";
  const caption = card.label === null ? open : card.label ? `✓ ${card.label}` : "skipped";
  const button = element("button", picture, element("span", card.saving ? "saving…" : caption));
  button.className = card.label && !card.saving ? "done" : "";
  button.setAttribute("aria-current", card.current);
  button.onclick = () => {
    chosen = card.name;
    show();
  };
  return button;
}

function showCurve({ curve }) {
  $("learning").hidden = !curve.length;
  if (!curve.length) return;
  const point = (share, i) => `${34 + (282 * (i + 1)) / curve.length},${78 - 72 * share}`;
  $("curve").setAttribute("points", [point(curve[0], -1), ...curve.map(point)].join(" "));
  const latest = Math.min(curve.length, 20);
  $("right").textContent = `${Math.round(100 * curve.at(-1))}% of the last ${latest} guesses were right`;
  $("guesses").textContent = `${curve.length} guesses`;
}

function showCard(card) {
  $("picture").src = address(card);
  $("name").textContent = card.name;
  $("reason").textContent = card.reason;
  $("confirm").disabled = !card.guess;
  const sure = card.confidence ? ` (${Math.round(100 * card.confidence)}%)` : "";
  $("guess").textContent = card.guess ? `It is ${card.guess}${sure}` : "No guess yet";
  if (!state.classes.length && !unsaved.size) $("new").focus();
}

function show() {
  if (!state) return;
  const { batch, classes, saved, skipped, embedded, total, finished } = state;
  const card = current();
  const counts = `${saved} saved in ${state.file}${skipped ? `, ${skipped} skipped` : ""}`;
  $("saved").textContent = unsaved.size ? "Saving…" : counts;
  $("progress").textContent = finished || closed ? "" : `Reading images: ${embedded} of ${total}`;
  const idle = closed || !batch.length;
  const ended = state.error ? "" : "Every image is labeled, skipped or a copy.";
  const waiting = finished ? ended : "Looking for the images to begin with…";
  $("waiting").textContent = closed ? "Finished. You can close this page." : waiting;
  $("waiting").hidden = !idle;
  document.querySelector("main").hidden = $("skip").hidden = idle;
  $("steps").hidden = $("finish").hidden = closed;
  assignKeys(classes.map(({ name }) => name));
  fill("classes", classes, classButton);
  fill("known", classes.map(({ name }) => name), (name) => new Option(name));
  const marked = (one) => ({ ...one, current: one === card, saving: unsaved.has(one.name) });
  fill("batch", closed ? [] : batch.map(marked), thumbnail);
  if (card) showCard(card);
  showCurve(state);
}

const ACTIONS = {
  Enter: confirmGuess,
  " ": () => answer(null),
  Backspace: undo,
  ArrowLeft: () => move(-1),
  ArrowRight: () => move(1),
  "/": () => $("new").focus(),
};

document.onkeydown = (event) => {
  if (event.key === "Escape") $("new").blur();
  // Before there is a class, the field has the focus without the slash that asks for it.
  const typing = event.target === $("new") && (event.key !== "/" || $("new").value);
  if (closed || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("button") && [" ", "Enter"].includes(event.key)) return;
  const name = keys.get(event.key.toLowerCase());
  const action = ACTIONS[event.key] ?? (name && (() => answer(name)));
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // a key that is held down must not label what nobody saw
};
// After a click, Enter confirms the guess and does not press that button again.
document.onclick = (event) => event.detail && event.target.closest("button")?.blur();

$("naming").onsubmit = (event) => {
  event.preventDefault();
  const name = $("new").value.trim();
  if (!name || !current()) return;
  $("new").value = "";
  $("new").blur();
  answer(name);
};
$("confirm").onclick = confirmGuess;
$("skip").onclick = () => answer(null);
$("undo").onclick = undo;
$("finish").onclick = async () => {
  await queue;
  closed = true;
  await request("finish", {}).catch(() => {});
  show();
};

while (!closed && !state?.finished) {
  await send("state");
  await new Promise((resolve) => setTimeout(resolve, state?.batch.length ? 1500 : 300));
}
