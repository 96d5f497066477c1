// The silent video, which follows the sound. What the browser cannot play, the server converts piece by piece.
import { Latest, address, ask } from "./ask.js";
import { clamp } from "./times.js";

const SEEK_BEYOND_S = 0.3; // a smaller drift is caught up by playing a little faster or slower

export class Player {
  #still = document.createElement("canvas"); // behind the video: its last frame, while the next piece loads
  #ahead = new Latest();
  #video; #query; #direct; #piece;

  /** `clock` is an audio element, or acts like one. `note` is given a text while there is no picture. */
  constructor(element, note, clock) {
    Object.assign(this, { element, note, clock });
    for (const part of [element, this.#still]) part.classList.add("player");
    element.before(this.#still);
    for (const event of ["play", "pause", "seeking", "timeupdate"]) clock.addEventListener(event, () => this.#follow());
    element.addEventListener("error", () => this.#video && this.#giveUp());
    element.addEventListener("loadeddata", () => {
      if (!this.#video) return;
      if (!element.videoWidth) return this.#giveUp(); // the browser knows the container, but not the codec
      note.textContent = "";
      this.#follow();
      const piece = this.#piece + 1;
      if (!this.#direct && piece * this.#video.preview_s < this.#video.duration_s) {
        // So that it is ready in time.
        ask("/media/preview", { ...this.#query, piece }, { method: "HEAD", signal: this.#ahead.next() }).catch(() => {});
      }
    });
  }

  /** `video` holds the server's `video_facts`, and `query` names it in requests. With none, the picture is cleared. */
  show(video, query) {
    [this.#video, this.#query, this.#direct, this.#piece] = [video, query, video?.direct, null];
    this.#ahead.next();
    this.#still.width = 0;
    this.note.textContent = "";
    this.element.removeAttribute("src");
    this.element.load();
    if (this.#direct) this.element.src = address("/media/video", query);
    this.#follow();
  }

  #giveUp() {
    if (!this.#direct) return void (this.note.textContent = "This part of the video cannot be decoded.");
    this.#direct = false;
    this.#follow();
  }

  #load(piece) {
    const { element } = this, isNext = piece === this.#piece + 1;
    if (element.readyState >= element.HAVE_CURRENT_DATA && element.videoWidth) {
      Object.assign(this.#still, { width: element.videoWidth, height: element.videoHeight }).getContext("2d").drawImage(element, 0, 0);
    }
    if (!isNext) this.#ahead.next();
    [this.#piece, element.src] = [piece, address("/media/preview", { ...this.#query, piece })];
    this.note.textContent = "Converting the video…";
  }

  #follow() {
    if (!this.#video) return;
    const { element, clock } = this, length = this.#video.preview_s;
    let time = Math.min(clock.currentTime, this.#video.duration_s - 0.001);
    if (!this.#direct) {
      const piece = Math.floor(time / length);
      time -= piece * length;
      if (piece !== this.#piece) this.#load(piece);
    }
    if (!element.readyState) return;
    const behind = time - element.currentTime, still = clock.paused || clock.isWaiting || time >= element.duration;
    if (Math.abs(behind) > (still ? 0.001 : SEEK_BEYOND_S) && (still || !element.seeking)) element.currentTime = time;
    else element.playbackRate = 1 + clamp(2 * behind, -0.5, 0.5);
    if (still) element.pause();
    else if (!element.ended) element.play().catch(() => {}); // a new source interrupts it
  }
}
