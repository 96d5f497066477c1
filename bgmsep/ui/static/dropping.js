// Files that are dropped or chosen. A browser tells no path, so the server gets a copy.
import { Latest, address, noAnswer } from "/web/ask.js";
import { $, notify } from "./notices.js";

const copying = new Latest();
export const stopCopying = () => copying.next();

/** Resolves to the copy's `key` and `name`. Only XMLHttpRequest reports an upload's progress. */
export function copy(file, query = {}) {
  const signal = copying.next(), request = new XMLHttpRequest();
  const bar = notify("copying", `Opening ${file.name}`).querySelector("progress");
  bar.removeAttribute("value");
  return new Promise((resolve, reject) => {
    const end = (settle, value) => (notify("copying", ""), signal.removeEventListener("abort", abort), settle(value));
    const abort = () => (request.abort(), end(reject, signal.reason));
    signal.addEventListener("abort", abort);
    request.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / (total || 1));
    request.onload = () => (request.status === 200 ? end(resolve, request.response) : end(reject, new Error(request.response.error)));
    request.onerror = () => file.slice(0, 1).arrayBuffer().then(noAnswer, () => (
      new Error(`${file.name} cannot be read; drop a file, not a folder`)
    )).then((error) => end(reject, error));
    request.open("PUT", address("/api/file", { name: file.name, ...query }));
    request.responseType = "json";
    request.send(file);
  });
}

/** Each handler is given a list of files. */
export function onFiles({ file, song }) {
  for (const [id, handler] of [["file-picker", file], ["song-picker", song]]) {
    $(id).addEventListener("change", ({ target }) => {
      if (target.files.length) handler([...target.files]);
      target.value = "";
    });
  }
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  window.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    $("drop").hidden = false;
    for (const zone of $("drop").children) zone.classList.toggle("over", zone.contains(event.target));
  });
  $("drop").addEventListener("dragleave", (event) => ($("drop").hidden = !event.relatedTarget));
  window.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    $("drop").hidden = true;
    ($("drop-song").contains(event.target) ? song : file)([...event.dataTransfer.files]);
  });
  $("stop-copying").addEventListener("click", stopCopying);
}
