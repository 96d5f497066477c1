// A stretch of sound as the server drew it: for each layer and column, a peak and then a spectrum.
const MOST_AVERAGED = 6; // columns, for one pixel of a spectrogram

export class Drawing {
  constructor({ shape, step_db, bytes }, start, end) {
    Object.assign(this, { start, end, columns: shape[1], size: shape[2], loudest: [0, 0] });
    this.amplitudes = Float32Array.from({ length: 256 }, (_, level) => 10 ** (((level - 255) * step_db) / 20));
    const letters = atob(bytes);
    this.bytes = new Uint8Array(letters.length);
    for (let index = 0; index < letters.length; index++) this.bytes[index] = letters.charCodeAt(index);
    for (let index = 0; index < this.columns * this.size; index++) {
      const kind = index % this.size ? 1 : 0; // the first layer's highest peak, and its strongest cell
      this.loudest[kind] = Math.max(this.loudest[kind], this.amplitudes[this.bytes[index]]);
    }
  }

  /** The amplitudes between two times, of the layers added with these `weights`: the peak, then the spectrum. */
  mix(from, to, weights, wanted = this.size) {
    const { bytes, amplitudes, columns, size } = this, mixed = new Float32Array(wanted);
    const place = (time) => Math.floor(((time - this.start) / (this.end - this.start)) * columns);
    const first = Math.min(Math.max(place(from), 0), columns - 1), count = Math.max(Math.min(place(to), columns) - first, 1);
    const averaged = Math.min(count, MOST_AVERAGED);
    weights.forEach((weight, layer) => {
      if (!weight) return;
      const offset = (layer * columns + first) * size;
      let peak = 0;
      for (let column = 0; column < count; column++) peak = Math.max(peak, bytes[offset + column * size]);
      mixed[0] += weight * amplitudes[peak];
      for (let step = 0; step < averaged; step++) {
        const at = offset + Math.floor((step * count) / averaged) * size;
        for (let row = 1; row < wanted; row++) mixed[row] += (weight / averaged) * amplitudes[bytes[at + row]];
      }
    });
    return mixed;
  }
}
