// A sound to scroll, zoom and seek in, and to drag spans on. Only what is in view is painted, so its length costs nothing.
import { paint } from "./painter.js";
import { clamp } from "./times.js";

const SLIP_PX = 6; // a pointer that moves less has clicked
const MOST_PX_PER_S = 400;

function add(parent, className, tag = "div") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className }));
}

export class Timeline {
  duration = 0;
  #zoom = 1;
  #spans = [];
  #picture; #drag; #isStale; #frame; #wasInView; #hasJumped;

  /**
   * `clock` is an audio element, or acts like one. Each gesture ends in one call:
   * `onDrag(start, end, index)` for a span that was changed or, with no index, drawn; or `onClick(time, target)`.
   * With `snaps`, an edge that comes near another span's, or an end of the sound, joins it.
   */
  constructor(container, clock, { onDrag, onClick, snaps }) {
    Object.assign(this, { container, clock, onDrag, onClick, snaps });
    container.classList.add("timeline");
    this.track = add(container, "track"); // as wide as the whole sound, for a page's own marks too
    this.canvas = add(this.track, "", "canvas");
    [this.ruler, this.layer, this.playhead] = ["ruler", "spans", "playhead"].map((name) => add(this.track, name));

    for (const event of ["play", "timeupdate"]) clock.addEventListener(event, () => this.#schedule());
    clock.addEventListener("seeking", () => ((this.#hasJumped = true), this.#schedule()));
    container.addEventListener("scroll", () => ((this.#wasInView = false), this.repaint()));
    new ResizeObserver(() => this.repaint()).observe(container);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.repaint());
    container.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.track.addEventListener("pointerdown", (event) => this.#press(event));
    window.addEventListener("pointermove", (event) => this.#move(event));
    window.addEventListener("pointerup", (event) => this.#release(event));
    window.addEventListener("pointercancel", () => this.#endDrag());
    window.addEventListener("keydown", (event) => event.key === "Escape" && this.#endDrag());
  }

  /** Start on another sound, or on none. For `picture`, see painter.js. */
  show(duration = 0, picture = null) {
    [this.duration, this.#picture] = [duration, picture];
    this.#endDrag();
    this.zoom(0);
  }

  /** Each span has a `start` and an `end`, and may have a `label`, by which it can be moved, and a `className`. */
  mark(spans) {
    this.#spans = spans;
    this.#endDrag();
  }

  /** Put an element of the track between two times. */
  place(element, start, end = start) {
    Object.assign(element.style, { left: `${(100 * start) / this.duration}%`, width: `${(100 * (end - start)) / this.duration}%` });
    return element;
  }

  /** The times at the view's two edges. */
  get view() {
    const { scrollLeft, clientWidth } = this.container, scale = this.duration / (this.track.offsetWidth || 1);
    return [scrollLeft * scale, (scrollLeft + clientWidth) * scale];
  }

  get isDragging() {
    return Boolean(this.#drag);
  }

  repaint() {
    this.#isStale = true;
    this.#schedule();
  }

  seek(time) {
    if (this.duration) this.clock.currentTime = clamp(time, 0, this.duration);
  }

  /** The time `around` stays where it is; if it is out of view, the middle does. */
  zoom(factor, around = this.clock.currentTime) {
    if (this.#drag) return;
    const [start, end] = this.view, width = this.container.clientWidth;
    if (around < start || around > end) around = (start + end) / 2;
    this.#zoom = clamp(this.#zoom * factor, 1, Math.max((this.duration * MOST_PX_PER_S) / width || 1, 1));
    this.track.style.width = `${100 * this.#zoom}%`;
    this.container.scrollLeft = (around / this.duration) * this.track.offsetWidth - ((around - start) / (end - start)) * width;
    this.repaint();
  }

  #schedule() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      const now = this.clock.currentTime, [start, end] = this.view, isInView = start <= now && now <= end;
      // The view follows a playhead that leaves it, but not during a drag, nor after the user has scrolled away.
      if (!isInView && (this.#wasInView || this.#hasJumped) && !this.#drag) {
        this.container.scrollLeft = ((now - (end - start) / 10) / this.duration) * this.track.offsetWidth;
      }
      this.#wasInView = isInView || (this.#wasInView && Boolean(this.#drag));
      this.place(this.playhead, Math.min(now, this.duration)).hidden = !this.duration;
      if (this.#isStale) paint(this.canvas, this.#picture, ...this.view);
      this.#isStale = this.#hasJumped = false;
      if (!this.clock.paused) this.#schedule();
    });
  }

  #render(spans) {
    this.layer.replaceChildren();
    (this.duration ? spans : []).forEach(({ start, end, label, className = "" }, index) => {
      const element = this.place(add(this.layer, `span ${className}`), start, Math.min(end, this.duration));
      element.dataset.index = index;
      if (label) add(element, "label").textContent = label;
      for (const edge of ["start", "end"]) add(element, "edge").dataset.edge = edge;
    });
  }

  #timeAt({ clientX }) {
    const { left, width } = this.track.getBoundingClientRect();
    return clamp((clientX - left) / width, 0, 1) * this.duration;
  }

  #wheel(event) {
    if (!event.ctrlKey && !event.metaKey && (this.#zoom === 1 || event.deltaX)) return; // left to the browser
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) this.zoom(2 ** clamp(-event.deltaY / 60, -0.5, 0.5), this.#timeAt(event));
    else this.container.scrollLeft += event.deltaY;
  }

  #press(event) {
    if (event.button || !event.isPrimary || !this.duration) return;
    const { target, clientX } = event, index = target.closest(".span")?.dataset.index;
    this.#drag = { target, clientX, time: this.#timeAt(event), index: index && Number(index) };
    this.track.setPointerCapture(event.pointerId);
  }

  #move(event) {
    const drag = this.#drag;
    if (!drag || !(drag.hasMoved ||= Math.abs(event.clientX - drag.clientX) >= SLIP_PX)) return;
    if (drag.target === this.ruler) return this.seek(this.#timeAt(event));
    const span = this.#spans[drag.index], [start, end] = this.#dragged(event);
    this.#render(this.#spans.toSpliced(drag.index ?? Infinity, 1, { className: "new", ...span, start, end }));
  }

  /** The span as the pointer now makes it. An edge that is pulled past the other one draws it anew, from where it was. */
  #dragged(event) {
    const { target, time, index } = this.#drag, now = this.#timeAt(event), span = this.#spans[index], { edge } = target.dataset;
    if (span && !edge) {
      const shift = clamp(now - time, -span.start, this.duration - span.end);
      return [span.start + shift, span.end + shift];
    }
    const from = span?.[edge] ?? this.#snapped(time), to = this.#snapped(span ? clamp(from + now - time, 0, this.duration) : now);
    const { start, end } = { ...span, [edge]: to };
    return start < end ? [start, end] : [from, to].sort((a, b) => a - b);
  }

  #snapped(time) {
    const others = this.#spans.filter((_, index) => index !== this.#drag.index), reach = (SLIP_PX * this.duration) / this.track.offsetWidth;
    const edges = this.snaps ? [0, this.duration, ...others.flatMap(({ start, end }) => [start, end])] : [];
    return edges.find((edge) => Math.abs(edge - time) < reach) ?? time;
  }

  #release(event) {
    const drag = this.#drag;
    if (!drag) return;
    const [start, end] = this.#dragged(event);
    this.#endDrag();
    if (!drag.hasMoved) {
      this.seek(drag.time);
      this.onClick?.(drag.time, drag.target);
    } else if (drag.target !== this.ruler && ((end - start) / this.duration) * this.track.offsetWidth >= 1) {
      this.onDrag(start, end, drag.index);
    }
  }

  #endDrag() {
    this.#drag = null;
    this.#render(this.#spans);
  }
}
