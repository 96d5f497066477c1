// The sound: playing it with or without its music, drawing it, and dragging the event on it.
import Regions from "./wavesurfer/regions.esm.js";
import Ruler from "./wavesurfer/timeline.esm.js";
import WaveSurfer from "./wavesurfer/wavesurfer.esm.js";

const COLOURS = [[0, 0, 4], [60, 15, 112], [140, 41, 129], [222, 73, 104], [254, 159, 109], [252, 253, 191]];
const PALETTE = Array.from({ length: 256 }, (_, level) => {
  const place = (level / 256) * (COLOURS.length - 1), below = Math.floor(place);
  return [...COLOURS[below].map((low, part) => low + (COLOURS[below + 1][part] - low) * (place - below)), 255];
});

export class Timeline {
  audio = new Audio();
  #spectrogram = document.createElement("canvas");
  #channel = 0; // the file's first channel is the original sound, and its second is the cleaned
  #zoom = 1;
  #dragged = [0, 0]; // the times at which the pointer went down, and at which it is now
  #marked = [0, 0];
  #sound; #surfer; #regions; #splitter;

  constructor(container, onDrag) {
    Object.assign(this, { container, onDrag });
    this.#spectrogram.part = "spectrogram";
    this.audio.addEventListener("play", () => this.#route());
    container.addEventListener("pointerdown", (event) => (this.#dragged[0] = this.#timeAt(event)), true);
    window.addEventListener("pointermove", (event) => (this.#dragged[1] = this.#timeAt(event)), true);
  }

  clear() {
    this.audio.pause();
    this.#surfer?.destroy();
    this.#surfer = this.#regions = this.#sound = null;
    this.audio.removeAttribute("src");
    this.audio.load();
  }

  /** `sound` is the server's drawing of the file at `url`. Resolves once it can be dragged on. */
  async show(url, sound, duration) {
    const bytes = Uint8Array.from(atob(sound.drawing), (letter) => letter.charCodeAt(0));
    this.#sound = { bytes, rows: sound.rows, columns: bytes.length / 2 / (sound.rows + 1), duration };
    this.#zoom = 1;
    this.audio.src = url;
    const regions = Regions.create();
    const surfer = (this.#surfer = WaveSurfer.create({
      container: this.container, media: this.audio, peaks: this.#paint(), duration, height: 92, autoCenter: false,
      waveColor: "#6d8fd6", progressColor: "#b5ccff", cursorColor: "#fff", plugins: [regions, Ruler.create({ secondaryLabelOpacity: 1 })],
    }));
    surfer.getWrapper().querySelector(".canvases").after(this.#spectrogram);
    await new Promise((resolve) => surfer.once("ready", resolve));
    regions.enableDragSelection({ drag: false });
    // The plugin makes a drawn region 5 pixels too long, so the pointer's own times are used.
    regions.on("region-created", ({ id }) => id === "event" || this.onDrag(...this.#dragged.toSorted((a, b) => a - b)));
    regions.on("region-updated", ({ start, end }) => {
      // An edge that is pulled past the other one draws a new region.
      const [from, to] = this.#dragged, [first, last] = this.#marked;
      const crossed = from - first < last - from ? to >= last : to <= first;
      this.onDrag(...(crossed ? [from, to].toSorted((a, b) => a - b) : [start, end]));
    });
    this.#regions = regions;
  }

  mark(start, end) {
    this.#marked = [start, end];
    // Later, since a drag that has just ended may still be using its region.
    queueMicrotask(() => {
      this.#regions?.clearRegions();
      if (start < end) this.#regions?.addRegion({ id: "event", start, end, drag: false });
    });
  }

  play(start, end) {
    this.#surfer?.play(start, end).catch(() => {}); // moving to another video interrupts it
  }

  toggle() {
    this.audio.paused ? this.play() : this.audio.pause();
  }

  skip(seconds) {
    if (this.#surfer) this.audio.currentTime = Math.max(this.audio.currentTime + seconds, 0);
  }

  zoom(factor) {
    if (!this.#regions) return;
    this.#zoom = Math.min(Math.max(this.#zoom * factor, 1), Math.max(this.#sound.columns / 200, 1));
    this.#surfer.zoom(this.#zoom > 1 ? (this.#zoom * this.container.clientWidth) / this.#sound.duration : 0);
  }

  playCleaned(cleaned) {
    this.#channel = Number(cleaned);
    if (this.#splitter) this.#route();
    if (!this.#surfer) return;
    this.#surfer.setOptions({ peaks: this.#paint(), duration: this.#sound.duration });
    this.#surfer.getRenderer().render(this.#surfer.getDecodedData());
  }

  #timeAt({ clientX }) {
    if (!this.#surfer) return 0;
    const { left, width } = this.#surfer.getWrapper().getBoundingClientRect();
    return Math.min(Math.max((clientX - left) / width, 0), 1) * this.#sound.duration;
  }

  #route() {
    if (!this.#splitter) {
      const context = new AudioContext(); // browsers allow one only after a click or a key
      this.#splitter = context.createMediaElementSource(this.audio).connect(context.createChannelSplitter(2));
    }
    this.#splitter.disconnect();
    this.#splitter.connect(this.#splitter.context.destination, this.#channel);
  }

  /** Draws the chosen channel's spectrogram, and gives its waveform. */
  #paint() {
    const { bytes, rows, columns } = this.#sound;
    const own = bytes.subarray(this.#channel * (rows + 1) * columns), image = new ImageData(columns, rows);
    for (let cell = 0; cell < rows * columns; cell++) image.data.set(PALETTE[own[columns + cell]], 4 * cell);
    Object.assign(this.#spectrogram, { width: columns, height: rows }).getContext("2d").putImageData(image, 0, 0);
    return [Float32Array.from(own.subarray(0, columns), (peak) => peak / 255)];
  }
}
