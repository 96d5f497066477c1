// What the user has marked in one file, with its history. The browser stores it, and other tabs follow.
const STORED_AS = "bgmsep edits, format 1:";
const MOST_UNDONE = 100;
const NOTHING = { spans: [], rest: null, songs: [], allMusic: false, output: null };

export const newSpan = (kind, start, end) => ({ kind, start, end, percent: kind === "clean" ? 100 : 0 });

export class Edits extends EventTarget {
  #name; #history; #draft;

  constructor() {
    super();
    window.addEventListener("storage", ({ key }) => key === this.#name && (this.#read(), this.#announce()));
  }

  open(key) {
    this.#name = STORED_AS + key;
    this.#read();
  }

  get now() {
    return this.#draft ?? this.#history.states[this.#history.at];
  }

  /** One step that can be undone. A `draft`, as from a slider that is still held, is only shown. */
  change(changes, { draft = false } = {}) {
    const { states, at } = this.#history, next = { ...states[at], ...changes };
    this.#draft = draft ? next : null;
    if (!draft && JSON.stringify(next) !== JSON.stringify(states[at])) {
      const kept = [...states.slice(0, at + 1), next].slice(-MOST_UNDONE - 1);
      this.#write({ states: kept, at: kept.length - 1 });
    }
    this.#announce();
  }

  /** By -1 to undo, and by 1 to redo. */
  canStep(by) {
    return this.#history.at + by in this.#history.states;
  }

  step(by) {
    if (!this.canStep(by)) return;
    this.#write({ ...this.#history, at: this.#history.at + by });
    this.#announce();
  }

  /** The percentage outside every span. Until the user sets it, marking something to clean leaves the rest alone. */
  get rest() {
    return this.now.rest ?? (this.now.spans.some(({ kind }) => kind === "clean") ? 0 : 100);
  }

  /** The share of music to remove from each `time` on. A later span covers an earlier one. */
  get steps() {
    const examples = this.now.spans.filter(({ kind }) => kind === "example").map((span) => ({ ...span, percent: 0 }));
    const spans = [...this.now.spans.filter(({ kind }) => kind !== "example"), ...examples];
    return [0, ...spans.flatMap(({ start, end }) => [start, end])].sort((a, b) => a - b).map((time) => (
      { time, strength: (spans.findLast(({ start, end }) => start <= time && time < end)?.percent ?? this.rest) / 100 }
    ));
  }

  /** For the server: the part that decides what counts as music. */
  get guide() {
    const { songs, allMusic } = this.now;
    const marks = this.#marks(false).filter(([, , percent]) => percent).map(([start, end]) => [start, end, 100]);
    return { marks, examples: this.#marks(true), songs: songs.map(({ key }) => key), all_music: allMusic && songs.length > 0 };
  }

  /** For the server: all of it. */
  get whole() {
    return { ...this.guide, marks: this.#marks(false), rest: this.rest };
  }

  #marks(examples) {
    const spans = this.now.spans.filter(({ kind }) => (kind === "example") === examples);
    return spans.map(({ start, end, percent }) => [Math.round(100 * start), Math.round(100 * end), percent]);
  }

  #read() {
    [this.#history, this.#draft] = [JSON.parse(localStorage.getItem(this.#name)) ?? { states: [NOTHING], at: 0 }, null];
  }

  #write(history) {
    [this.#history, this.#draft] = [history, null];
    try {
      localStorage.setItem(this.#name, JSON.stringify(history));
    } catch {
      this.dispatchEvent(new Event("unsaved"));
    }
  }

  #announce() {
    this.dispatchEvent(new Event("change"));
  }
}
