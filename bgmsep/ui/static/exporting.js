// The export's name, its command, and its progress. The server does the work, so a reload finds it still under way.
import { Latest, address, ask } from "/web/ask.js";
import { $, complain, notify, say } from "./notices.js";

const POLL_MS = 250;
const TEXTS = {
  none: () => "",
  running: ({ name }) => `Exporting ${name}`,
  exists: ({ name }) => `${name} exists already.`,
  done: ({ path, message }) => `Saved ${path}${message && ` (${message})`}`,
  failed: ({ message }) => `Not exported: ${message}`,
  cancelled: () => "The export was cancelled, and nothing was written.",
};

export class Exporting {
  #watching = new Latest();
  #wording = new Latest();
  #file; #status; #asked;

  constructor(edits) {
    this.edits = edits;
    $("output").addEventListener("change", ({ target }) => {
      const name = target.value.trim(), extension = this.#file.output.match(/\.\w+$/)?.[0] ?? "";
      edits.change({ output: name ? name + (name.includes(".") ? "" : extension) : null });
    });
    $("export").addEventListener("click", () => this.start());
    $("replace").addEventListener("click", () => this.start({ replace: 1 }));
    $("keep-both").addEventListener("click", () => (edits.change({ output: this.#status.unused }), this.start()));
    $("cancel").addEventListener("click", () => this.#watch({}, { method: "DELETE" }));
    $("copy").addEventListener("click", () => navigator.clipboard.writeText($("command").textContent).then(() => {
      $("copy").textContent = "Copied";
      setTimeout(() => ($("copy").textContent = "Copy"), 1500);
    }, complain));
  }

  get #name() {
    return this.edits.now.output ?? this.#file.output;
  }

  show(file) {
    this.#file = file;
    this.#wording.next();
    this.#watching.next();
    this.#display({ state: "none" });
    if (!file) return;
    $("output").title = `Saved in ${file.folder}`;
    $("download").href = address("/media/export", { file: file.key });
    this.#watch();
  }

  /** After each edit. */
  async refresh() {
    const dropped = [this.#file.is_copy && this.#file, ...this.edits.now.songs].filter(Boolean).map(({ name }) => name);
    $("where").textContent = $("where").title = dropped.length ? `in a folder with ${dropped.join(", ")}` : "";
    $("output").value = this.#name;
    if (this.#status.state !== "running") this.#display({ state: "none" }); // that was about other edits
    const signal = this.#wording.next();
    $("command").ariaBusy = true;
    const answer = await ask("/api/command", { file: this.#file.key, name: this.#name }, { send: this.edits.whole, signal }).catch(complain);
    if (!signal.aborted) Object.assign($("command"), { textContent: answer?.command ?? "", title: answer?.command ?? "", ariaBusy: false });
  }

  start(query = {}) {
    if (this.#status.state === "running") return;
    say("");
    this.#display({ state: "running", name: this.#name, share: 0 });
    this.#watch({ name: this.#name, ...query }, { send: this.edits.whole });
  }

  async #watch(query = {}, options = {}) {
    const signal = this.#watching.next(), file = this.#file.key, earlier = this.#asked;
    try {
      await earlier; // a cancellation must not overtake the start
      const asked = ask("/api/export", { file, ...query }, options);
      this.#asked = asked.catch(() => {});
      for (let status = await asked; !signal.aborted; status = await ask("/api/export", { file }, { signal })) {
        this.#display(status);
        if (status.state !== "running") return;
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      }
    } catch (error) {
      if (!signal.aborted) this.#display({ state: "failed", message: error.message });
    }
  }

  #display(status) {
    this.#status = status;
    notify("exporting", TEXTS[status.state](status), status.state).querySelector("progress").value = status.share ?? 0;
    $("export").disabled = status.state === "running";
    $("keep-both").textContent = `Save as ${status.unused}`;
    if (status.state === "exists") $("keep-both").focus();
  }
}
