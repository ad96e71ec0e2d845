// When to stop: the images left, the expected accuracy, and the classes with too few labels.

import { byId, changeTest, counted, fill, html, percent, quiet, svg } from "./dom.js";
import { state } from "./server.js";

const FEW = 5; // labels of a class
const RIGHT = { classes: "right", labels: "fully right", boxes: "of boxes right" };
const hasChanged = changeTest();

function estimateLines() {
  const { estimate, left, view } = state;
  if (!left) return [];
  if (!estimate) {
    return [quiet("The expected accuracy appears after about 20 answers given one at a time.")];
  }
  const { accuracy, low, high, images } = estimate;
  return [
    html("p", { className: "estimate" }, html("b", {}, percent(accuracy)), ` ${RIGHT[view]} on the rest`),
    quiet(`Likely ${percent(low)} to ${percent(high)}, from ${images} random images.`),
  ];
}

function fewLabelsLine() {
  const names = state.classes.filter((one) => one.count < FEW).map((one) => one.name);
  const more = names.length > 4 ? ` and ${names.length - 4} more` : "";
  return names.length && quiet(`Under ${FEW} labels: ${names.slice(0, 4).join(", ")}${more}`);
}

function trendChart(trend) {
  const [first, last] = [trend[0][0], trend.at(-1)[0]];
  const points = trend.map(([count, share]) => [
    32 + (246 * (count - first)) / (last - first),
    40 - 34 * share,
  ]);
  return svg(
    "svg",
    { viewBox: "0 0 280 54", role: "img", "aria-label": "The expected accuracy over time" },
    svg("path", { d: "M32 6H278M32 40H278" }),
    svg("text", { x: 28, y: 10 }, "100%"),
    svg("text", { x: 28, y: 43 }, "0%"),
    svg("text", { x: 278, y: 52 }, `answers ${first} to ${last}`),
    svg("polyline", { points: points.join(" ") }),
  );
}

export function showProgress() {
  const { left, estimate, trend, classes, reading, embedded, total, learning } = state;
  if (!hasChanged(left, estimate, trend, classes, reading, embedded, learning)) return;
  let activity = learning && "The model is learning.";
  if (reading) activity = `Reading the images: ${embedded} of ${total}`;
  fill(
    byId("progress"),
    html("h2", {}, `${counted(left, "image")} left`),
    estimateLines(),
    left && estimate && trend.length > 1 && trendChart(trend),
    fewLabelsLine(),
    activity && quiet(activity),
  );
}
