// The silent video, which follows the sound. What the browser cannot play, the server converts piece by piece.
const SEEK_BEYOND_S = 0.3; // a smaller drift is caught up by playing a little faster or slower

export class Player {
  #video = null;
  #direct = false;
  #piece = null;

  constructor(element, note, clock, address) {
    Object.assign(this, { element, note, clock, address });
    for (const event of ["play", "pause", "seeking", "timeupdate"]) clock.addEventListener(event, () => this.#follow());
    element.addEventListener("error", () => this.#giveUp());
    element.addEventListener("loadeddata", () => {
      if (!element.videoWidth) return this.#giveUp(); // the browser knows the container, but not the codec
      note.textContent = "";
      this.#follow();
      const next = this.#piece + 1;
      if (!this.#direct && next * this.#video.preview_s < this.#video.duration_s) {
        fetch(this.#pieceAddress(next), { method: "HEAD" }).catch(() => {}); // so that it is ready in time
      }
    });
  }

  show(video) {
    [this.#video, this.#direct, this.#piece] = [video.problem ? null : video, video.direct, null];
    this.note.textContent = video.problem ?? "";
    this.element.removeAttribute("src");
    this.element.load();
    if (video.direct) this.element.src = this.address("/media/video", { video: video.name });
    this.#follow();
  }

  #giveUp() {
    if (!this.#direct) return void (this.note.textContent = "This part of the video cannot be decoded.");
    this.#direct = false;
    this.#follow();
  }

  #pieceAddress(piece) {
    return this.address("/media/preview", { video: this.#video.name, piece });
  }

  #follow() {
    if (!this.#video) return;
    const { element, clock } = this, length = this.#video.preview_s;
    let time = Math.min(clock.currentTime, this.#video.duration_s - 0.001);
    if (!this.#direct) {
      const piece = Math.floor(time / length);
      time -= piece * length;
      if (piece !== this.#piece) {
        [this.#piece, element.src] = [piece, this.#pieceAddress(piece)];
        this.note.textContent = "Converting the video…";
      }
    }
    if (!element.readyState) return;
    const behind = time - element.currentTime, still = clock.paused || time >= element.duration;
    if (Math.abs(behind) > (still ? 0.001 : SEEK_BEYOND_S) && (still || !element.seeking)) element.currentTime = time;
    else element.playbackRate = 1 + Math.min(Math.max(2 * behind, -0.5), 0.5);
    if (still) element.pause();
    else if (!element.ended) element.play().catch(() => {}); // a new source interrupts it
  }
}
