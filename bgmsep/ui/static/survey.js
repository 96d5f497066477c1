// The picture of the whole file and where its music plays, fetched piece by piece: what is in view first.
import { Latest, ask } from "/web/ask.js";
import { Drawing } from "/web/drawing.js";
import { clamp } from "/web/times.js";
import { pieceAt } from "./sound.js";

const JOIN_S = 0.5; // as in bgmsep's own reports

export class Survey extends EventTarget {
  loudest = [0, 0];
  #turn = new Latest();
  #pieces = [];
  #drawings = []; // these stay while other examples or songs are tried, until each is replaced
  #file; #view; #steps;

  /** `focus` gives the times at the view's edges, and the playhead's. */
  constructor(focus) {
    super();
    this.focus = focus;
  }

  get share() {
    return this.#file ? this.#pieces.flat().length / this.#file.pieces : 0;
  }

  /** Everything of one kind in the pieces so far, in order. */
  found(kind) {
    return this.#pieces.flatMap((piece) => piece[kind]);
  }

  spans(kind) {
    const joined = [];
    for (const [start, end] of this.found(kind)) {
      if (start <= joined.at(-1)?.[1] + JOIN_S) joined.at(-1)[1] = Math.max(joined.at(-1)[1], end);
      else joined.push([start, end]);
    }
    return joined;
  }

  mix(view, steps) {
    [this.#view, this.#steps] = [view, steps];
  }

  /** For the timeline. The layers are before, after and removed, at full strength. */
  at(from, to) {
    const time = (from + to) / 2, { strength } = this.#steps.findLast((step) => step.time <= time);
    const weights = { before: [1], after: [1 - strength, strength], removed: [0, 0, strength] }[this.#view];
    return { drawing: this.#file && this.#drawings[pieceAt(this.#file, time)], weights };
  }

  /** As `Sound.load`. Before each piece it waits for `sound`, which is more urgent. */
  async load(file, guide, sound) {
    const signal = this.#turn.next();
    if (file !== this.#file) [this.#drawings, this.loudest] = [[], [0, 0]];
    [this.#file, this.#pieces] = [file, []];
    this.dispatchEvent(new Event("change"));
    try {
      while (file && this.share < 1) {
        await sound.ready();
        signal.throwIfAborted();
        const piece = this.#next(), { drawing, ...found } = await ask("/api/picture", { file: file.key, piece }, { send: guide, signal });
        [this.#pieces[piece], this.#drawings[piece]] = [found, new Drawing(drawing, found.start_s, found.end_s)];
        this.loudest = this.loudest.map((most, kind) => Math.max(most, this.#drawings[piece].loudest[kind]));
        this.dispatchEvent(new Event("change"));
      }
    } catch (error) {
      if (!signal.aborted) this.dispatchEvent(new CustomEvent("error", { detail: error }));
    }
  }

  #next() {
    const [first, last, playing] = this.focus().map((time) => pieceAt(this.#file, time || 0)), near = clamp(playing, first, last);
    const cost = (piece) => (piece < near ? 3 : 1) * Math.abs(piece - near) + (piece < first || piece > last ? 1e6 : 0);
    const missing = [...Array(this.#file.pieces).keys()].filter((piece) => !this.#pieces[piece]);
    return missing.reduce((best, piece) => (cost(piece) < cost(best) ? piece : best));
  }
}
