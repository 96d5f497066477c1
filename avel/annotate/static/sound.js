// A video's sound, with or without its music: playing it, and giving the timeline its picture.
import { Drawing } from "/web/drawing.js";

export class Sound {
  audio = new Audio();
  #channel = 0; // the file's first channel is the original sound, and its second is the cleaned
  #stopAt = Infinity;
  #splitter; #drawing;

  /** For the timeline. */
  picture = { loudest: [1, 1], at: () => ({ drawing: this.#drawing, weights: [1 - this.#channel, this.#channel] }) };

  constructor() {
    this.audio.addEventListener("play", () => (this.#route(), this.#watch()));
    this.audio.addEventListener("pause", () => (this.#stopAt = Infinity));
  }

  /** Start on a video's plain sound, which has one channel and no drawing; or on none. */
  open(url) {
    this.audio.pause();
    this.audio.removeAttribute("src");
    this.audio.load();
    if (url) this.audio.src = url;
    [this.#drawing, this.#stopAt] = [null, Infinity];
  }

  /** Carry on in the file with both channels, of which `drawn` is the server's drawing. */
  complete(url, drawn, duration) {
    const { currentTime, paused } = this.audio;
    this.#drawing = new Drawing(drawn, 0, duration);
    this.picture.loudest = this.#drawing.loudest;
    Object.assign(this.audio, { src: url, currentTime });
    if (!paused) this.play(undefined, this.#stopAt);
  }

  play(start, end = Infinity) {
    if (!this.audio.src) return;
    if (start !== undefined) this.audio.currentTime = start;
    this.#stopAt = end;
    this.audio.play().catch(() => {}); // moving to another video interrupts it
  }

  toggle() {
    this.audio.paused ? this.play() : this.audio.pause();
  }

  playCleaned(cleaned) {
    this.#channel = Number(cleaned);
    if (this.#splitter) this.#route();
  }

  #watch() {
    if (this.audio.currentTime >= this.#stopAt) this.audio.pause();
    if (!this.audio.paused) requestAnimationFrame(() => this.#watch());
  }

  #route() {
    if (!this.#splitter) {
      const context = new AudioContext(); // browsers allow one only after a click or a key
      this.#splitter = context.createMediaElementSource(this.audio).connect(context.createChannelSplitter(2));
    }
    this.#splitter.disconnect();
    this.#splitter.connect(this.#splitter.context.destination, this.#drawing ? this.#channel : 0);
  }
}
