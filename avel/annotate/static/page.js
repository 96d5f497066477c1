// The form, the keys and the moves between videos. Whatever users wrote is set as text, never as markup.
import { address, ask as askServer } from "/web/ask.js";
import { Player } from "/web/player.js";
import { Timeline } from "/web/timeline.js";
import { Sound } from "./sound.js";

const STATES = {
  unlabelled: "Unlabelled", second: "Wants a second annotator", disputed: "Disputed: wants another annotator", settled: "Done",
};
const STATUSES = { suggested: "Suggested by bgmsep; not saved", edited: "Not saved", saved: "Saved", empty: "" };
const VERDICTS = { none: "no event", skip: "skipped" };

const $ = (id) => document.getElementById(id);
const sound = new Sound();
const timeline = new Timeline($("timeline"), sound.audio, { onDrag: (onset, offset) => edit({ onset, offset }) });
const player = new Player($("video"), $("video-note"), sound.audio);

let annotator, video, suggestion, status, lastLabel = "", busy = false;
let latestAnalysis; // the latest request for a sound; answers to earlier ones are dropped
let touched = new Set(); // the fields that a late suggestion must leave alone

const ask = (path, query, entry) => askServer(path, { annotator, ...query }, { send: entry });

function say(text, { good = false } = {}) {
  Object.assign($("message"), { textContent: text, className: good ? "news" : "" });
}

/** One save or move at a time, so that a second key press cannot land on the next video. */
async function act(action) {
  if (busy) return;
  busy = true;
  say("");
  await action().catch((error) => say(error.message));
  busy = false;
}

function setStatus(next) {
  status = $("status").dataset.is = $("timeline").dataset.is = next;
  const verdict = next === "saved" && VERDICTS[video.own.verdict];
  $("status").textContent = STATUSES[next] + (verdict ? `: ${verdict}` : "");
}

function fill(values) {
  for (const [id, value] of Object.entries(values)) {
    if ($(id).type === "checkbox") $(id).checked = value;
    else $(id).value = typeof value === "number" ? Number(value.toFixed(2)) : value;
  }
  const [start, end] = [$("onset").valueAsNumber, $("offset").valueAsNumber];
  timeline.mark(start < end ? [{ start, end }] : []);
}

function edit(values, ...typed) {
  if (!video) return;
  fill(values);
  touched = new Set([...touched, ...Object.keys(values), ...typed]);
  setStatus("edited");
}

function markHere(id) {
  const now = sound.audio.currentTime, [start, end] = [$("onset").valueAsNumber, $("offset").valueAsNumber];
  if (!video?.duration_s) return;
  edit(id === "onset" ? { onset: now, offset: end > now ? end : video.duration_s } : { onset: start < now ? start : 0, offset: now });
}

function showStanding() {
  const { unlabelled = 0, second = 0, disputed = 0, settled = 0 } = video.progress;
  const total = unlabelled + second + disputed + settled, count = (number) => number.toLocaleString("en");
  Object.assign($("bar"), { max: total, value: total - unlabelled });
  $("progress").textContent = `${count(total - unlabelled)} of ${count(total)} labelled`
    + (second ? ` · ${count(second)} for a second annotator` : "") + (disputed ? ` · ${count(disputed)} disputed` : "");
  $("name").textContent = video.name;
  $("facts").textContent = `Video ${count(video.position)}` + (video.problem ? "" : ` · ${video.duration_s.toFixed(2)} s`);
  [$("state").textContent, $("state").dataset.is] = [STATES[video.state], video.state];
  $("classes").replaceChildren(...video.classes.map((name) => new Option(name)));
  $("entries").replaceChildren();
  if (video.own) addRow(`${video.own.annotator} (you)`, video.own);
  for (const entry of video.others) addRow(entry.annotator, entry);
  if (suggestion) addRow("bgmsep's suggestion", suggestion).className = "suggestion";
}

function addRow(who, entry) {
  const row = $("entries").insertRow(), flag = (value) => (value === undefined ? "" : value ? "yes" : "no");
  const cells = entry.verdict in VERDICTS
    ? [`(${VERDICTS[entry.verdict]})`, "", "", "", ""]
    : [entry.label ?? "", entry.onset_s.toFixed(2), entry.offset_s.toFixed(2), flag(entry.has_music), flag(entry.audio_irrelevant)];
  for (const text of [who, ...cells]) row.insertCell().textContent = text;
  return row;
}

async function open(name) {
  video = await ask("/api/video", { video: name });
  history.replaceState(null, "", address("/", { video: name }));
  [suggestion, touched] = [null, new Set()];
  sound.clear();
  timeline.show();
  player.show(video.problem ? null : video, { video: name });
  if (video.problem) $("video-note").textContent = video.problem;
  const own = video.own?.verdict === "event" ? video.own : null;
  fill({
    label: own?.label || video.label || lastLabel,
    onset: own?.onset_s ?? "",
    offset: own?.offset_s ?? "",
    music: own?.has_music ?? false,
    irrelevant: own?.audio_irrelevant ?? video.has_sound === false,
  });
  setStatus(video.own ? "saved" : "empty");
  showStanding();
  $("clock").textContent = "";
  $("sound-note").textContent = video.problem ? "This file cannot be read. K skips it." : "Analysing…";
  if (!video.problem) analyse(video.name);
}

async function analyse(name) {
  const turn = (latestAnalysis = Symbol());
  try {
    const analysis = await ask("/api/sound", { video: name });
    if (turn !== latestAnalysis || name !== video.name) return;
    timeline.show(video.duration_s, sound.load(address("/media/sound", { video: name }), analysis.drawing, video.duration_s));
    $("sound-note").textContent = video.has_sound ? "" : "This video has no sound.";
    suggestion = analysis.suggestion;
    const offered = suggestion && !video.own ? { onset: suggestion.onset_s, offset: suggestion.offset_s, music: suggestion.has_music } : {};
    fill(Object.fromEntries(Object.entries(offered).filter(([id]) => !touched.has(id))));
    if (suggestion && status === "empty") setStatus("suggested");
    showStanding();
    prepareNext();
  } catch (error) {
    if (turn === latestAnalysis && name === video.name) $("sound-note").textContent = error.message;
  }
}

async function prepareNext() {
  try {
    const { name } = await ask("/api/find", { kind: $("kind").value, after: video.name });
    if (name) await fetch(address("/api/sound", { video: name }), { method: "HEAD" });
  } catch {} // reported when that video's turn comes
}

const mayLeave = () => status !== "edited" || confirm("Leave this video without saving your changes?");

async function go(query, otherwise) {
  const { name } = await ask("/api/find", { after: video?.name ?? "", ...query });
  if (!name) return say(otherwise, { good: true });
  if (mayLeave()) await open(name);
}

const next = () => go({ kind: $("kind").value }, {
  todo: "Nothing is left for you to label. `avel export` makes the dataset.",
  disputed: "No video is disputed.",
  skipped: "No video is skipped.",
}[$("kind").value]);

async function save(verdict) {
  const entry = {
    annotator, verdict, label: $("label").value, onset_s: $("onset").valueAsNumber, offset_s: $("offset").valueAsNumber,
    has_music: $("music").checked, audio_irrelevant: $("irrelevant").checked,
    fingerprint: video.fingerprint, replacing: video.own?.revision ?? 0,
  };
  const before = touched;
  try {
    video = await ask("/api/video", { video: video.name }, entry);
    if (verdict === "event") lastLabel = video.own.label;
    else fill({ onset: "", offset: "" });
    if (touched === before) setStatus("saved"); // else it was edited again meanwhile
  } catch (error) {
    if (error.status === 409) {
      video = await ask("/api/video", { video: video.name });
      setStatus("edited");
    }
    throw error;
  } finally {
    showStanding();
  }
}

async function start() {
  const folder = await ask("/api/folder");
  $("folder").textContent = folder.name;
  $("annotator").value = annotator = sessionStorage.annotator ?? folder.annotator;
  const named = new URLSearchParams(location.search).get("video");
  if (named) await open(named).catch((error) => say(error.message));
  if (!video) await next();
  if (!video) await go({ kind: "any" });
}

async function changeAnnotator() {
  const name = $("annotator").value.trim();
  if (name && mayLeave()) {
    await ask("/api/video", { video: video.name, annotator: name }); // refuses a name that cannot be stored
    sessionStorage.annotator = annotator = name;
    await open(video.name);
  }
}

const CLICKS = {
  previous: () => act(() => go({ kind: "any", back: 1 })),
  following: () => act(() => go({ kind: "any" })),
  next: () => act(next),
  save: () => act(() => save("event")),
  "save-next": () => act(() => save("event").then(next)),
  none: () => act(() => save("none").then(next)),
  skip: () => act(() => (video.own || !video.fingerprint ? next() : save("skip").then(next))), // never undoes an entry
  play: () => sound.toggle(),
  video: () => sound.toggle(),
  "play-event": () => sound.play($("onset").valueAsNumber || 0, $("offset").valueAsNumber || undefined),
  "zoom-in": () => timeline.zoom(2),
  "zoom-out": () => timeline.zoom(0.5),
  cleaned: () => {
    $("cleaned").ariaPressed = $("cleaned").ariaPressed !== "true";
    sound.playCleaned($("cleaned").ariaPressed === "true");
    timeline.repaint();
  },
};
const KEYS = {
  I: () => markHere("onset"),
  O: () => markHere("offset"),
  B: () => edit({ music: !$("music").checked }),
  R: () => edit({ irrelevant: !$("irrelevant").checked }),
  L: () => $("label").select(),
  "=": CLICKS["zoom-in"],
  ArrowLeft: (event) => timeline.seek(sound.audio.currentTime - (event.shiftKey ? 1 : 0.04)),
  ArrowRight: (event) => timeline.seek(sound.audio.currentTime + (event.shiftKey ? 1 : 0.04)),
};
for (const control of document.querySelectorAll("button[data-key]")) {
  KEYS[control.dataset.key] = (event) => event.repeat || CLICKS[control.id]();
}

function onKey(event) {
  const { target } = event, key = event.key === " " ? "Space" : event.key?.length === 1 ? event.key.toUpperCase() : event.key;
  const typing = target.matches("select, input:not([type=checkbox])");
  if (event.isComposing || event.metaKey || event.ctrlKey !== event.altKey) return; // both together are AltGr
  if (key === "Enter" && target.id === "search") {
    target.blur();
    return act(() => go({ kind: "any", text: target.value }, "No video has that in its name."));
  }
  if (key === "Escape" || (typing && key === "Enter")) target.blur();
  const isNative = typing ? !(key === "Enter" && $("entry").contains(target))
    : target.matches(key === "Enter" ? "button" : "button, input") && ["Enter", "Space"].includes(key);
  if (isNative || !(key in KEYS)) return;
  event.preventDefault();
  KEYS[key](event);
}

for (const [id, handler] of Object.entries(CLICKS)) $(id).addEventListener("click", handler);
// A control that was clicked gives the keys back to the page.
document.addEventListener("pointerup", () => setTimeout(() => document.querySelector("button:focus, [type=checkbox]:focus")?.blur()));
$("timeline").addEventListener("pointerdown", () => document.activeElement.blur(), true);
$("kind").addEventListener("change", (event) => event.target.blur());
$("entry").addEventListener("input", (event) => edit({}, event.target.id));
$("annotator").addEventListener("change", () => act(changeAnnotator).then(() => ($("annotator").value = annotator)));
document.addEventListener("keydown", onKey);
window.addEventListener("beforeunload", (event) => status === "edited" && event.preventDefault());
sound.audio.addEventListener("timeupdate", () => ($("clock").textContent = `${sound.audio.currentTime.toFixed(2)} s`));
for (const event of ["play", "pause", "emptied"]) {
  sound.audio.addEventListener(event, () => ($("play").textContent = sound.audio.paused ? "Play" : "Pause"));
}
act(start);
