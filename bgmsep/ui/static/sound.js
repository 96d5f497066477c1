// Plays a file from pieces that the server separates just ahead of the playhead. It acts like an audio element.
// Each piece holds the original and its music, so the view and the strengths are only gains, and change at once.
import { Latest, ask } from "/web/ask.js";

const LEAD_S = 0.05; // for a start to be scheduled in time
const SMOOTH_S = 0.012;
const AHEAD_S = 12;
const MOST_HELD = 6; // pieces
const OUTPUT_WAIT_MS = 5000;
const NO_OUTPUT = "the browser cannot play sound; check the speakers, then press Play again";
const GAINS = { before: [1, 0], after: [1, -1], removed: [0, 1] }; // of the original, and of the music

export const pieceAt = (file, time) => Math.min(Math.floor(time / file.step_s), file.pieces - 1);

export class Sound extends EventTarget {
  paused = true;
  #view = "after";
  #steps = [];
  #held = new Map();
  #turn = new Latest();
  #from = 0; // where it last started, or stands
  #zero = null; // the context's time at which the file's start would have played, while it sounds
  #until = 0; // the end of what is scheduled
  #file; #guide; #context; #original; #music; #strength; #ticker; #loading;

  get isWaiting() {
    return !this.paused && this.#zero === null;
  }

  get currentTime() {
    if (this.#zero === null) return this.#from;
    return Math.min(Math.max(this.#context.currentTime - (this.#context.outputLatency || 0) - this.#zero, this.#from), this.#until);
  }

  set currentTime(time) {
    this.#restart(time);
    this.#emit("seeking");
  }

  /** Another file or none, or the same one with other examples, songs and spans to clean. */
  load(file, guide) {
    const isSame = file === this.#file;
    if (!isSame) this.pause();
    [this.#file, this.#guide, this.#held] = [file, guide, new Map()];
    this.#restart(isSame ? this.currentTime : 0);
  }

  play() {
    if (!this.#file || !this.paused) return;
    this.#context ??= this.#connect(); // browsers allow one only after a click or a key
    this.#context.resume();
    setTimeout(() => this.#context.state === "running" || this.#fail(new Error(NO_OUTPUT)), OUTPUT_WAIT_MS);
    this.paused = false;
    this.#ticker = setInterval(() => this.#tick(), 100);
    this.#restart(this.#from < this.#file.duration_s - 0.01 ? this.#from : 0);
    this.#emit("play");
  }

  pause() {
    if (this.paused) return;
    this.paused = true;
    clearInterval(this.#ticker);
    this.#restart(this.currentTime);
    this.#emit("pause");
  }

  /** Resolves once the sound at the playhead is there, or has failed. */
  async ready() {
    for (let awaited; awaited !== this.#loading; ) await (awaited = this.#loading).catch(() => {});
  }

  /** `steps` are those of `Edits`. */
  mix(view, steps) {
    [this.#view, this.#steps] = [view, steps];
    if (this.#zero === null) return;
    const now = this.#context.currentTime, { gain } = this.#strength;
    [this.#original, this.#music].forEach((node, index) => node.gain.setTargetAtTime(GAINS[view][index], now, SMOOTH_S));
    gain.cancelScheduledValues(now);
    for (const { time, strength } of steps.slice(steps.findLastIndex(({ time }) => this.#zero + time <= now + LEAD_S))) {
      gain.setTargetAtTime(strength, Math.max(this.#zero + time, now), SMOOTH_S);
    }
  }

  #connect() {
    const context = new AudioContext({ sampleRate: this.#file.rate });
    [this.#original, this.#music, this.#strength] = [0, 0, 0].map((gain) => new GainNode(context, { gain }));
    this.#original.connect(context.destination);
    this.#strength.connect(this.#music).connect(context.destination);
    return context;
  }

  #emit(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  #tick() {
    if (this.currentTime >= this.#file.duration_s) this.pause();
    else if (this.#zero !== null && this.currentTime >= this.#until) this.#restart(this.#until); // the next piece is late
    this.#emit("timeupdate");
  }

  async #restart(time) {
    const signal = this.#turn.next(), file = this.#file;
    [this.#from, this.#zero] = [time, null];
    if (!file) return;
    try {
      // Where two pieces overlap, both are needed.
      const first = pieceAt(file, Math.max(time - file.overlap_s, 0));
      await (this.#loading = this.#loadAll(first, pieceAt(file, time + 0.5), signal));
      if (!this.paused && !signal.aborted) await this.#playFrom(first, signal);
    } catch (error) {
      if (!signal.aborted) this.#fail(error);
    }
  }

  #fail(error) {
    this.pause();
    this.#emit("error", error);
  }

  async #loadAll(first, last, signal) {
    for (let piece = first; piece <= last; piece++) await this.#piece(piece, signal);
  }

  async #playFrom(first, signal) {
    const context = this.#context, { pieces, step_s, duration_s } = this.#file, start = context.currentTime + LEAD_S;
    [this.#zero, this.#until] = [start - this.#from, this.#from];
    // This run's own fade in and out, so that neither a pause nor a jump clicks.
    const sources = new Set(), fades = [this.#original, this.#strength].map((input) => {
      const fade = new GainNode(context, { gain: 0 });
      fade.gain.setTargetAtTime(1, start, SMOOTH_S / 4);
      fade.connect(input);
      return fade;
    });
    signal.addEventListener("abort", () => {
      for (const { gain } of fades) gain.cancelScheduledValues(context.currentTime).setTargetAtTime(0, context.currentTime, SMOOTH_S / 2);
      for (const source of sources) source.stop(context.currentTime + LEAD_S);
    });
    this.mix(this.#view, this.#steps);
    for (let piece = first; piece < pieces; piece++) {
      const at = piece * step_s;
      while (at > this.currentTime + AHEAD_S && !signal.aborted) await new Promise((resolve) => setTimeout(resolve, 500));
      const buffers = await this.#piece(piece, signal);
      if (signal.aborted) return;
      if (at > this.#from + 0.5 && this.#zero + at < context.currentTime) return void this.#restart(at);
      buffers.forEach((buffer, index) => {
        const source = new AudioBufferSourceNode(context, { buffer });
        source.connect(fades[index]);
        source.start(Math.max(this.#zero + at, start), Math.max(this.#from - at, 0));
        source.onended = () => sources.delete(source);
        sources.add(source);
      });
      this.#until = piece + 1 < pieces ? at + step_s : duration_s;
    }
  }

  async #piece(piece, signal) {
    signal.throwIfAborted();
    const held = this.#held, buffers = held.get(piece) ?? (await this.#fetch(piece, signal));
    held.delete(piece);
    held.set(piece, buffers);
    if (held.size > MOST_HELD) held.delete(held.keys().next().value);
    return buffers;
  }

  async #fetch(piece, signal) {
    const { key, channels, rate } = this.#file;
    const samples = new Float32Array(await ask("/api/sound", { file: key, piece }, { send: this.#guide, signal }));
    const length = samples.length / 2 / channels;
    return [0, 1].map((stem) => {
      const buffer = new AudioBuffer({ length, numberOfChannels: channels, sampleRate: rate });
      for (let channel = 0; channel < channels; channel++) buffer.copyToChannel(samples.subarray((stem * channels + channel) * length), channel);
      return buffer;
    });
  }
}
