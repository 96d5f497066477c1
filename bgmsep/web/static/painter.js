// The part of a timeline that is in view: its ruler, waveform and spectrogram. Sizes and colours come from shared.css.
import { clamp, formatTime } from "./times.js";

const RANGE_DB = 66;
const TICKS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
const TICK_GAP_PX = 80;
const WAVE_SHARE = 0.4;

/** `picture.at(from, to)` gives a `drawing`, if there is one yet, and its layers' `weights`. The first layer lies behind. */
export function paint(canvas, picture, start, end) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight], style = getComputedStyle(canvas);
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  if (!picture || !width) return;
  const context = canvas.getContext("2d"), setting = (name) => style.getPropertyValue(name);
  context.scale(devicePixelRatio, devicePixelRatio);
  const top = parseFloat(setting("--head")), half = Math.round(((height - top) * WAVE_SHARE) / 2), below = top + 2 * half;
  const timeAt = (x) => start + ((end - start) * x) / width, [peak, strongest] = picture.loudest;

  const palette = paletteOf(setting("--spectrum")), [behind, wave] = [new Path2D(), new Path2D()];
  let image, pixels;
  for (let x = 0; x < width; x++) {
    const from = timeAt(x), to = timeAt(x + 1), { drawing, weights } = picture.at(from, to);
    if (!drawing) continue;
    const column = drawing.mix(from, to, weights);
    for (const [path, amplitude] of [[behind, drawing.mix(from, to, [1], 1)[0]], [wave, column[0]]]) {
      const reach = clamp((amplitude / Math.max(peak, 1e-4)) * (half - 3), 0.5, half);
      path.rect(x, top + half - reach, 1, 2 * reach);
    }
    image ??= new ImageData(width, column.length - 1);
    pixels ??= new Uint32Array(image.data.buffer);
    for (let row = 1; row < column.length; row++) {
      const level = 1 + (20 * Math.log10(column[row] / Math.max(strongest, 1e-3))) / RANGE_DB;
      pixels[(row - 1) * width + x] = palette[clamp(Math.round(255 * level), 0, 255)];
    }
  }
  for (const [path, colour] of [[behind, "--wave-behind"], [wave, "--wave"]]) {
    context.fillStyle = setting(colour);
    context.fill(path);
  }
  if (image) {
    const small = new OffscreenCanvas(image.width, image.height);
    small.getContext("2d").putImageData(image, 0, 0);
    context.drawImage(small, 0, below, width, height - below);
  }

  const step = TICKS_S.find((seconds) => (seconds / (end - start)) * width >= TICK_GAP_PX) ?? TICKS_S.at(-1);
  Object.assign(context, { fillStyle: style.color, font: `11px ${style.fontFamily}` });
  for (let tick = Math.floor(start / step); tick * step < end; tick++) {
    const x = Math.round(((tick * step - start) / (end - start)) * width);
    context.fillRect(x, 5, 1, 12);
    context.fillText(formatTime(tick * step, step < 1 ? 1 : 0), x + 5, 15);
  }
}

/** 256 pixels that run through these colours. */
function paletteOf(colours) {
  const context = new OffscreenCanvas(256, 1).getContext("2d", { willReadFrequently: true });
  context.fillStyle = context.createLinearGradient(0, 0, 256, 0);
  colours.trim().split(/\s+/).forEach((colour, index, all) => context.fillStyle.addColorStop(index / (all.length - 1), colour));
  context.fillRect(0, 0, 256, 1);
  return new Uint32Array(context.getImageData(0, 0, 256, 1).data.buffer);
}
