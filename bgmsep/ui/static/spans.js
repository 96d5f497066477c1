// The spans, on the timeline and as a list: making, selecting, changing and removing them.
import { formatTime, parseTime } from "/web/times.js";
import { newSpan } from "./edits.js";
import { $, complain, say } from "./notices.js";

const NAMES = { clean: "Clean", keep: "Keep", example: "Example" };

function labelOf({ kind, percent }) {
  if (percent === newSpan(kind).percent) return NAMES[kind];
  return `${NAMES[kind]} ${kind === "keep" ? 100 - percent : percent}%`;
}

export class Spans {
  #selected = null; // an index

  constructor(edits, timeline) {
    Object.assign(this, { edits, timeline });
    const indexOf = ({ target }) => [...$("spans").children].indexOf(target.closest("li"));
    $("spans").addEventListener("focusin", (event) => this.select(indexOf(event)));
    $("spans").addEventListener("click", (event) => (event.target.closest("button") ? this.remove(indexOf(event)) : this.select(indexOf(event))));
    for (const [type, draft] of [["input", true], ["change", false]]) {
      $("rest").addEventListener(type, ({ target }) => edits.change({ rest: target.valueAsNumber }, { draft }));
      $("spans").addEventListener(type, (event) => {
        if (!draft || event.target.type === "range") this.#enter(indexOf(event), event.target, draft);
      });
    }
    // A slider that is let go where it started reports no change.
    window.addEventListener("pointerup", ({ target }) => target.type === "range" && target.dispatchEvent(new Event("change", { bubbles: true })));
  }

  get #all() {
    return this.edits.now.spans;
  }

  add(kind, start, end) {
    const same = this.#all.findIndex((span) => span.kind === kind && Math.abs(span.start - start) + Math.abs(span.end - end) < 0.03);
    if (same < 0) this.#put(this.#all.length, newSpan(kind, start, end));
    else this.select(same);
  }

  move(index, start, end) {
    this.#put(index, { ...this.#all[index], start, end });
  }

  remove(index = this.#selected) {
    this.#selected = null;
    if (this.#all[index]) this.edits.change({ spans: this.#all.toSpliced(index, 1) });
  }

  select(index) {
    this.#selected = index;
    this.#highlight();
    $("spans").children[index]?.scrollIntoView({ block: "nearest" });
  }

  selectAt(time) {
    this.select(this.#all.findLastIndex(({ start, end }) => start <= time && time <= end));
  }

  /** Go to the start of the next span after `time` or, `by` -1, of the last before it. */
  visit(time, by) {
    const [span] = this.#all.filter(({ start }) => by * (start - time) > 0.005).sort((a, b) => by * (a.start - b.start));
    if (!span) return;
    this.timeline.seek(span.start);
    this.select(this.#all.indexOf(span));
  }

  /** Rows are reused, so that the focus stays where it is. */
  render() {
    const list = $("spans"), { rest } = this.edits;
    while (list.children.length > this.#all.length) list.lastElementChild.remove();
    this.#all.forEach(({ kind, start, end, percent }, index) => {
      const row = list.children[index] ?? list.appendChild($("span-row").content.firstElementChild.cloneNode(true));
      const values = { kind, start: formatTime(start), end: formatTime(end), percent };
      for (const field of row.querySelectorAll("[name]")) field.value = values[field.name];
      row.querySelector("[type=range]").hidden = kind === "example";
      row.querySelector("output").textContent = kind === "example" ? "kept everywhere" : this.#isCovered(index) ? "covered" : `${percent}%`;
    });
    $("rest-name").textContent = this.#all.some(({ kind }) => kind !== "example") ? "Everywhere else" : "The whole file";
    [$("rest").value, $("rest-value").textContent, $("hint").hidden] = [rest, `${rest}%`, this.#all.length > 0];
    this.#highlight();
  }

  /** Whether a later span cleans into this Keep. */
  #isCovered(index) {
    const { kind, start, end } = this.#all[index];
    return kind === "keep" && this.#all.slice(index + 1).some((later) => later.percent && later.start < end && start < later.end);
  }

  #highlight() {
    const classes = this.#all.map(({ kind }, index) => kind + (index === this.#selected ? " selected" : ""));
    [...$("spans").children].forEach((row, index) => (row.className = `row ${classes[index]}`));
    this.timeline.mark(this.#all.map((span, index) => ({ ...span, label: labelOf(span) + (this.#isCovered(index) ? " (covered)" : ""), className: classes[index] })));
  }

  #enter(index, { name, value }, draft) {
    const span = this.#all[index];
    if (name === "kind") return this.#put(index, newSpan(value, span.start, span.end));
    if (name === "percent") return this.#put(index, { ...span, percent: Number(value) }, draft);
    if (Number.isNaN(parseTime(value))) return this.#refuse(`“${value}” is not a time; write 90 or 1:30`);
    this.#put(index, { ...span, [name]: parseTime(value) });
  }

  /** Times are kept in hundredths of a second, as the command gives them. */
  #put(index, span, draft = false) {
    const { duration } = this.timeline, start = Math.round(100 * span.start) / 100;
    const end = Math.min(Math.round(100 * span.end), Math.ceil(100 * duration)) / 100;
    if (!(start < end)) return this.#refuse(`a span must start before it ends, and before the file ends at ${formatTime(duration)}`);
    say(""); // an earlier refusal no longer holds
    this.edits.change({ spans: this.#all.toSpliced(index, 1, { ...span, start, end }) }, { draft });
    this.select(index);
  }

  #refuse(cause) {
    complain(new Error(cause));
    this.render();
  }
}
