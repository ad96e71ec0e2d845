// The end of the job: training, labeling the rest, and the report.

import { button, changeTest, counted, fill, html, quiet } from "./dom.js";
import { change, get, post, state } from "./server.js";

export function finishScreen(frame) {
  const element = html("div", { className: "sheet" });
  const hasChanged = changeTest();

  async function stop() {
    await post("finish").catch(() => {});
    frame.close(`Finished. Your answers are in ${state.file}. You can close this tab.`);
  }

  const train = (text, className) => button(text, () => change("train"), { id: "train", className });
  const stopButton = () => button("Stop labeling", stop, { id: "stop" });
  const actions = (...buttons) => html("div", { className: "actions" }, buttons);

  function offer({ model, predictions }) {
    const rest = state.left + state.skipped;
    const guesses = rest ? ` Its guesses for the other ${counted(rest, "image")} go to ${predictions}, apart from your answers.` : "";
    return [
      html("h2", {}, `${counted(state.saved, "answer")} in ${state.file}`),
      html("p", {}, `Training takes a few minutes, and saves the model as ${model}.${guesses}`),
      actions(train(rest ? "Train and label the rest" : "Train", "primary"), stopButton()),
    ];
  }

  function running({ bar, lines }) {
    return [
      html("h2", {}, bar ? `${bar[0]}: ${bar[1]}%` : "Training the model…"),
      html("progress", bar ? { max: 100, value: bar[1] } : {}),
      html("pre", {}, lines.join("\n")),
      actions(button("Cancel", () => change("cancel"))),
    ];
  }

  function failed({ lines }) {
    return [
      html("h2", {}, "Training stopped"),
      html("pre", {}, lines.join("\n")),
      actions(train("Try again", "primary"), stopButton()),
    ];
  }

  function done({ model, predictions }) {
    return [
      html("h2", {}, `The model is in ${model}`),
      predictions && quiet(`Its guesses for the rest are in ${predictions}.`),
      html("iframe", { src: "report", title: "The model's report" }),
      actions(stopButton(), train("Train again", "")),
    ];
  }

  async function update() {
    const job = await get("training").catch(() => null);
    if (!job || !hasChanged(job, state.revision)) return;
    fill(element, { idle: offer, running, failed, done }[job.status](job));
  }

  return { element, update };
}
