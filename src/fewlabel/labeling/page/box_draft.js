// One image's boxes while they are edited, with undo and redo. Nothing here is saved yet.

import { area, holds, overlap } from "./geometry.js";

const SAME = 0.5; // the IoU from which a drawn box stands for one of the model's

export function boxDraft(item) {
  const { marks: sure = [], faint = [] } = item.guess ?? {};
  const guesses = [...sure, ...faint].map((mark) => ({ ...mark, isGuess: true })); // surest first
  let shown = sure.length;
  const [past, future] = [[], []];

  function closest(marks, box) {
    const near = marks.filter((mark) => overlap(mark.box, box) >= SAME);
    return near.sort((a, b) => overlap(b.box, box) - overlap(a.box, box))[0];
  }

  function travel(from, to) {
    if (!from.length) return false;
    to.push(draft.marks);
    [draft.marks, draft.selected] = [from.pop(), null];
    return true;
  }

  const draft = {
    marks: item.marks ?? guesses.slice(0, shown),
    selected: null,
    isEdited: () => past.length > 0,
    undo: () => travel(past, future),
    redo: () => travel(future, past),

    // Puts `mark` in the place of `old`. Either may be null.
    replace(old, mark) {
      past.push(draft.marks);
      future.length = 0;
      draft.selected = mark && { ...mark, isGuess: false };
      const kept = old ? draft.marks : [...draft.marks, null];
      draft.marks = kept.map((one) => (one === old ? draft.selected : one)).filter(Boolean);
    },

    guessCounts: () => [shown, guesses.length],

    // Shows so many of the model's boxes, but none where there is a box already.
    showGuesses(count) {
      const [hidden, added] = [guesses.slice(count), guesses.slice(shown, count)];
      const kept = draft.marks.filter((mark) => !hidden.includes(mark));
      draft.replace(null, null);
      draft.marks = [...kept, ...added.filter((mark) => !closest(kept, mark.box))];
      shown = count;
    },

    clear() {
      draft.replace(null, null);
      draft.marks = [];
    },

    // A drawn box replaces the guess that it corrects, and takes the class that the model sees.
    add(box, label) {
      const old = closest(draft.marks.filter((mark) => mark.isGuess), box) ?? null;
      const seen = old ?? closest(faint, box);
      draft.replace(old, { label: seen?.label ?? label, box });
    },

    at(point) {
      const around = draft.marks.filter((mark) => holds(mark.box, point));
      return around.sort((a, b) => area(a.box) - area(b.box))[0] ?? null;
    },
  };
  return draft;
}
