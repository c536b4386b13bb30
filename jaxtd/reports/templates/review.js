// Runs review.html. Labels are a list of names, which may be empty, or null where they are not known.
"use strict";

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const content = JSON.parse(one("#content").textContent);
const videos = all("video");
const storageKey = `jaxtd review ${content.name}`;
const BIG_STEP = 10;

// An answer has the stretch's ends, and once it is decided, its labels and the rows that it adds to the list.
let state = { answers: {}, current: 0, saved: "" };
let isKept = true;

function load() {
  try {
    state = JSON.parse(localStorage.getItem(storageKey)) ?? state;
  } catch {
    isKept = false;
  }
  state.current = Math.min(state.current, videos.length - 1);
}

function store() {
  try {
    localStorage.setItem(storageKey, JSON.stringify(state));
  } catch {
    isKept = false;
  }
}

const stretch = () => content.stretches[state.current];
const video = () => videos[state.current];
const keyOf = (each) => JSON.stringify([each.place, each.first, each.last]);
const answerOf = (each) => state.answers[keyOf(each)] ?? { first: each.first, last: each.last };
const areSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const inWords = (labels) => (labels === null ? "unknown" : labels.join(", ") || "nothing");

// The list

function rowsOf(each, { first, last, labels }) {
  if (content.numbers.length && labels !== null) return [];
  const row = (first, last, labels) => ({ place: each.place, first, last, labels });
  if (each.isWhole) return [row(null, null, labels)];
  const rows = [row(first, last, labels)];
  // What a labelled bout gives up goes to its neighbour.
  if (content.labels.length && each.labelled?.length) {
    const [before, after] = each.neighbours;
    if (first > each.first) rows.unshift(row(each.first, Math.min(first - 1, each.last), before));
    if (last < each.last) rows.push(row(Math.max(last + 1, each.first), each.last, after));
  }
  return rows;
}

function without(row, later) {
  if (!areSame(row.place, later.place)) return [row];
  if (later.first === null) return [];
  const first = row.first ?? 0;
  const last = row.last ?? Infinity;
  if (last < later.first || first > later.last) return [row];
  if (!content.inTime) return [];
  const parts = [
    { ...row, first, last: later.first - 1 },
    { ...row, first: later.last + 1, last },
  ];
  return parts.filter((part) => part.first <= part.last);
}

function allRows() {
  let rows = content.earlier;
  for (const later of Object.values(state.answers).flatMap((answer) => answer.rows ?? [])) {
    rows = [...rows.flatMap((row) => without(row, later)), later];
  }
  return rows;
}

function labelCell(labels) {
  if (labels === null) return content.marks.unknown;
  // Beside a semicolon, a comma is read as part of a name.
  const mark = content.several && labels.some((label) => label.includes(",")) ? ";" : "";
  return labels.join(";") + mark || content.marks.background;
}

function cellsOf(row) {
  const values = content.numbers.length
    ? content.numbers.map((name) => [name, row.numbers?.[name]])
    : [["label", labelCell(row.labels)]];
  const { path, ...part } = row.place;
  const span = { start_frame: row.first, end_frame: row.last === Infinity ? null : row.last };
  return new Map([["path", path], ...Object.entries(part), ...values, ...Object.entries({ ...span, ...row.about })]);
}

function quoted(cell) {
  // The apostrophe keeps a spreadsheet from running text as a formula.
  const text = typeof cell === "string" && /^[=+\-@\t\r]/.test(cell) ? `'${cell}` : String(cell ?? "");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function csv() {
  const rows = allRows().map(cellsOf);
  const named = new Set(rows.flatMap((row) => [...row.keys()]));
  const header = [...named].filter((name) => content.numbers.includes(name) || rows.some((row) => row.get(name) != null));
  const lines = [header, ...rows.map((row) => header.map((name) => row.get(name)))];
  return rows.length ? lines.map((line) => `${line.map(quoted).join(",")}\n`).join("") : "";
}

function save() {
  const text = csv();
  if (!text) return;
  const link = document.createElement("a");
  // Excel takes a file for UTF-8 only after this mark.
  link.href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  link.download = "corrections.csv";
  link.click();
  state.saved = text;
}

// Answering

function change(changes) {
  const answer = { ...answerOf(stretch()), ...changes };
  if (answer.labels !== undefined) answer.rows = rowsOf(stretch(), answer);
  // The latest answer comes last, and so holds where two overlap.
  delete state.answers[keyOf(stretch())];
  state.answers[keyOf(stretch())] = answer;
}

function decide(labels) {
  change({ labels });
  go(state.current + 1);
}

function choose(number) {
  const label = content.labels[number];
  if (label === undefined) return;
  if (!content.several) return decide([label]);
  const chosen = answerOf(stretch()).labels ?? stretch().labelled ?? [];
  change({ labels: content.labels.filter((each) => chosen.includes(each) !== (each === label)) });
}

const placeOf = (frame) => stretch().frames.findLastIndex((each) => each <= frame);
const placeNow = () => Math.max(stretch().times.findLastIndex((time) => time <= video().currentTime + 1e-4), 0);
const within = (place) => Math.min(Math.max(place, 0), stretch().frames.length - 1);

function moveEnd(end, place) {
  if (!content.inTime) return;
  const frame = stretch().frames[within(place)];
  const { first, last, labels } = answerOf(stretch());
  const ends = end === "first" ? { first: frame, last: Math.max(last, frame) } : { first: Math.min(first, frame), last: frame };
  // Moving an end is an answer by itself: the label is right, and its end was not.
  change(labels === undefined && stretch().labelled?.length ? { ...ends, labels: stretch().labelled } : ends);
  seek(place);
}

const nudge = (end, steps) => moveEnd(end, placeOf(answerOf(stretch())[end]) + steps);

// Playing

function seek(place) {
  video().pause();
  video().currentTime = stretch().times[within(place)] + 1e-3;
}

function play() {
  // A browser that refuses to start by itself still plays on Space.
  video().play().catch(() => {});
}

function go(number) {
  if (number < 0 || number >= videos.length) return;
  video().pause();
  state.current = number;
  video().currentTime = 0;
  play();
}

// Showing

function share(place) {
  const { times } = stretch();
  const step = times.length > 1 ? times[1] : 1;
  return (100 * (times[place] ?? times.at(-1) + step)) / (times.at(-1) + step);
}

function outcome(answer) {
  if (answer.labels === undefined) return "No answer yet, so nothing changes.";
  const lines = answer.rows.map((row) => {
    const where = row.first === null ? "The clip" : `Frames ${row.first} to ${row.last}`;
    return `${where}: ${inWords(row.labels)}`;
  });
  return lines.join("\n") || "The numbers stay.";
}

function tally() {
  const answered = content.stretches.filter((each) => answerOf(each).labels !== undefined).length;
  const earlier = content.earlier.length ? " The file will also hold your earlier corrections." : "";
  const saved = !answered ? "" : csv() === state.saved ? ", and saved" : ", and not yet saved";
  const lost = isKept ? "" : " This browser keeps no answers, so save before you leave.";
  return `${answered} of ${videos.length} answered${saved}.${earlier}${lost}`;
}

function show() {
  const answer = answerOf(stretch());
  for (const list of [videos, all("#answering section")]) {
    list.forEach((element, number) => (element.hidden = number !== state.current));
  }
  all("#queue li").forEach((entry, number) => {
    const { labels } = answerOf(content.stretches[number]);
    entry.setAttribute("aria-current", number === state.current);
    entry.classList.toggle("answered", labels !== undefined);
    entry.querySelector("b").textContent = labels === undefined ? "" : `✓ ${inWords(labels)}`;
  });
  const entry = one("#queue [aria-current=true]");
  one("#queue").scrollTop = entry.offsetTop - one("#queue li").offsetTop - one("#queue").clientHeight / 2;
  const chosen = answer.labels === undefined && content.several ? stretch().labelled : answer.labels;
  for (const button of all("[data-label]")) {
    button.setAttribute("aria-pressed", chosen?.includes(content.labels[button.dataset.label]) ?? false);
  }
  one("[data-action=keep]").disabled = stretch().labelled === null;
  one("[data-action=save]").disabled = !allRows().length;
  const left = share(placeOf(answer.first));
  one("#span").style.left = `${left}%`;
  one("#span").style.width = `${share(placeOf(answer.last) + 1) - left}%`;
  one("#outcome").textContent = outcome(answer);
  one("#count").textContent = tally();
}

function follow() {
  const frame = stretch().frames[placeNow()];
  const { first, last } = answerOf(stretch());
  const where = frame < first ? "before" : frame > last ? "after" : "within";
  video().classList.toggle("inside", where === "within");
  one("#now").style.left = `${share(placeNow())}%`;
  one("#position").textContent = `Frame ${frame}, ${where} the stretch`;
  requestAnimationFrame(follow);
}

// Keys and buttons

const actions = {
  accept: () => content.labels.length && decide(stretch().predicted),
  keep: () => stretch().labelled && decide(stretch().labelled),
  unknown: () => decide(null),
  nothing: () => content.hasBackground && decide([]),
  startEarlier: (steps) => nudge("first", -steps),
  startLater: (steps) => nudge("first", steps),
  endEarlier: (steps) => nudge("last", -steps),
  endLater: (steps) => nudge("last", steps),
  startHere: () => moveEnd("first", placeNow()),
  endHere: () => moveEnd("last", placeNow()),
  play: () => (video().paused ? play() : video().pause()),
  back: (steps) => seek(placeNow() - steps),
  forward: (steps) => seek(placeNow() + steps),
  next: () => go(state.current + 1),
  previous: () => go(state.current - 1),
  undo: () => {
    // An answer moves on to the next stretch, so that is where one notices a slip.
    if (!(keyOf(stretch()) in state.answers)) go(state.current - 1);
    delete state.answers[keyOf(stretch())];
  },
  save,
};

const keys = {
  a: actions.accept,
  k: actions.keep,
  u: actions.unknown,
  0: actions.nothing,
  q: actions.startEarlier,
  w: actions.startLater,
  e: actions.endEarlier,
  r: actions.endLater,
  i: actions.startHere,
  o: actions.endHere,
  s: actions.next,
  " ": actions.play,
  arrowleft: actions.back,
  arrowright: actions.forward,
  arrowdown: actions.next,
  arrowup: actions.previous,
  backspace: actions.undo,
};

function perform(action, event) {
  event.preventDefault();
  action(event.shiftKey ? BIG_STEP : 1);
  store();
  show();
}

function actionOf(event) {
  // On some keyboards the digits need Shift, and the letters are not Latin. Then a key goes by its place.
  const placed = /^Digit\d$/.test(event.code) || (/^Key/.test(event.code) && /[^\x00-\x7f]/.test(event.key));
  const key = (placed ? event.code.at(-1) : event.key).toLowerCase();
  if (event.ctrlKey || event.metaKey) return key === "s" ? actions.save : null;
  if (event.altKey || (key === " " && event.target.matches("button"))) return null;
  return /^[1-9]$/.test(key) ? () => choose(key - 1) : keys[key];
}

addEventListener("keydown", (event) => {
  const action = actionOf(event);
  if (action) perform(action, event);
});

for (const button of all("button")) {
  button.addEventListener("click", (event) => {
    perform(actions[button.dataset.action] ?? (() => choose(button.dataset.label)), event);
    // After a click with the mouse, Space should play, and not press the button again.
    if (event.detail) button.blur();
  });
}

all("#queue li").forEach((entry, number) => entry.addEventListener("click", (event) => perform(() => go(number), event)));

one("#bar").addEventListener("click", (event) => {
  const clicked = (100 * event.offsetX) / event.currentTarget.clientWidth;
  seek(stretch().times.findLastIndex((_, place) => share(place) <= clicked));
});

// Another tab of the same review has answered.
addEventListener("storage", () => {
  const { current } = state;
  load();
  state.current = current;
  show();
});

load();
show();
play();
follow();
