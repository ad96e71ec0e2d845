// Boxes as [x1, y1, x2, y2], in pixels of the upright image.

export const area = ([x1, y1, x2, y2]) => Math.max(0, x2 - x1) * Math.max(0, y2 - y1);
export const holds = ([x1, y1, x2, y2], [x, y]) => x1 <= x && x <= x2 && y1 <= y && y <= y2;
export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

export function overlap(a, b) {
  const shared = area(a.map((side, i) => (i < 2 ? Math.max(side, b[i]) : Math.min(side, b[i]))));
  return shared / (area(a) + area(b) - shared);
}

// Returns the box with its corners in order, and inside the image.
export function tidied(box, size) {
  const [x1, y1, x2, y2] = box.map((side, i) => clamp(side, 0, size[i % 2]));
  return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
}

// Moves the given edges. All four move together, and stop at the image's border.
export function shifted(box, edges, shift, size) {
  if (edges.length === 4) shift = shift.map((by, i) => clamp(by, -box[i], size[i] - box[i + 2]));
  return tidied(box.map((side, i) => (edges.includes(i) ? side + shift[i % 2] : side)), size);
}
