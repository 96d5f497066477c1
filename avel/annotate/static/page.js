// The keys, the saves and the moves between videos. One gesture makes one change, which is shown and can be undone.
import { Latest, address, ask as askServer } from "/web/ask.js";
import { Player } from "/web/player.js";
import { Timeline } from "/web/timeline.js";
import { Form } from "./form.js";
import { Sound } from "./sound.js";
import { VERDICTS, inWords, outcomeOf, showStanding } from "./standing.js";

const GLANCE_MS = 700; // a verdict this soon after a video appears was meant for the one before
const PROGRESS_MS = 1000;

const $ = (id) => document.getElementById(id);
const rounded = (seconds) => Number(seconds.toFixed(2));
const sound = new Sound();
const timeline = new Timeline($("timeline"), sound.audio, { onDrag: (start, end) => edit({ onset: rounded(start), offset: rounded(end) }) });
const player = new Player($("video"), $("video-note"), sound.audio);
const form = new Form(timeline);
const analyses = new Latest(), preparations = new Latest();

let annotator, video, analysis, prepared, lastLabel = "";
let replacing; // the revision of the user's entry that the form started from
let refusedVerdict; // what another tab's entry stood in the way of
let steps = []; // to undo: the form's `state` before each, and for a save its `video` and the `entry` that it replaced
const written = new Map(); // the revision that this tab last saved for each video
let typedIn; // the field whose typing is the latest step
let queue = Promise.resolve(), waiting = 0, glance;

const ask = (path, query, options) => askServer(path, { annotator, ...query }, options);

/** An error, unless `kind` is "news" or "warning". */
function say(text, kind = "") {
  Object.assign($("message"), { textContent: text, className: kind });
}

/** Saves and moves run one at a time, in order. */
function act(action) {
  waiting++;
  return (queue = queue.then(() => (say(""), action())).catch((error) => say(error.message)).finally(() => waiting--));
}

/** For a moment, take no verdict. */
function holdVerdicts(hold = true) {
  clearTimeout(glance);
  glance = hold && setTimeout(holdVerdicts, GLANCE_MS, false);
  for (const id of ["save-next", "save", "none"]) $(id).ariaDisabled = hold;
}

function setSteps(next) {
  [steps, typedIn] = [next, null];
  $("undo").disabled = !steps.length;
}

/** A change by the user: these `values`, or what is now in the `typed` field. */
function edit(values, typed) {
  if (!video) return;
  if (!typed || typed !== typedIn) setSteps([...steps, { state: form.state }]);
  typedIn = typed?.type === "text" ? typed : null;
  form.set({ values, status: "edited", touched: [...new Set([...form.state.touched, ...(typed ? [typed.id] : Object.keys(values))])] });
  holdVerdicts(false);
}

function markHere(id) {
  if (!video?.duration_s) return;
  const now = rounded(sound.audio.currentTime), [start, end] = form.span;
  edit(id === "onset" ? { onset: now, offset: end > now ? end : rounded(video.duration_s) } : { onset: start < now ? start : 0, offset: now });
}

/** Put the user's stored entry in the form. */
function showOwn() {
  const own = video.own?.verdict === "event" ? video.own : null;
  const values = {
    label: own?.label || video.label || lastLabel,
    onset: own?.onset_s ?? "",
    offset: own?.offset_s ?? "",
    music: own?.has_music ?? false,
    irrelevant: own?.audio_irrelevant ?? video.has_sound === false,
  };
  form.set({ values, status: video.own ? "saved" : "empty", touched: [], detail: VERDICTS[video.own?.verdict] });
  [replacing, $("conflict").hidden] = [video.own?.revision ?? 0, true];
  offer();
}

/** Fill in what the analysis found, where the user has given nothing. */
function offer() {
  if (timeline.isDragging) return window.addEventListener("pointerup", offer, { once: true });
  const { suggestion, is_silent } = analysis ?? {}, { status, touched } = form.state;
  showStanding(video, suggestion);
  if (video.own && video.own.verdict !== "skip") return;
  const found = suggestion ? { onset: rounded(suggestion.onset_s), offset: rounded(suggestion.offset_s), music: suggestion.has_music } : {};
  const values = Object.entries(is_silent ? { irrelevant: true } : found).filter(([id]) => !touched.includes(id));
  form.set({ values: Object.fromEntries(values), status: suggestion && status !== "edited" ? "suggested" : status });
}

/** `record` is how the browser's history takes the move. */
async function open(name, record = video && video.name !== name ? "pushState" : "replaceState") {
  video = await ask("/api/video", { video: name });
  history[record](null, "", address("/", { video: name }));
  const signal = analyses.next(), query = { video: name };
  if (prepared !== name) preparations.next();
  analysis = null;
  setSteps(steps.filter((step) => step.video));
  sound.open(!video.problem && address("/media/plain", query));
  timeline.show(video.duration_s, video.problem ? null : sound.picture);
  player.show(video.problem ? null : video, query);
  if (video.problem) $("video-note").textContent = video.problem;
  showOwn();
  holdVerdicts();
  $("clock").textContent = "";
  $("sound-note").textContent = video.problem ? "This file cannot be read. K skips it." : "Analysing…";
  if (!video.problem) analyse(query, signal);
}

async function analyse(query, signal) {
  const polls = new Latest(), timer = setInterval(async () => {
    const { share } = await ask("/api/progress", query, { signal: AbortSignal.any([signal, polls.next()]) }).catch(() => ({}));
    if (share) $("sound-note").textContent = `Analysing… ${Math.floor(100 * share)}%. You can play and mark the video meanwhile.`;
  }, PROGRESS_MS);
  try {
    analysis = await ask("/api/sound", query, { signal });
    sound.complete(address("/media/sound", query), analysis.drawing, video.duration_s);
    timeline.repaint();
    $("sound-note").textContent = analysis.is_silent ? "This video has no sound." : "";
    offer();
    prepareNext(signal);
  } catch (error) {
    if (!signal.aborted) $("sound-note").textContent = error.message;
  } finally {
    clearInterval(timer);
    polls.next();
  }
}

async function prepareNext(signal) {
  try {
    prepared = (await ask("/api/find", { kind: $("kind").value, after: video.name }, { signal })).name;
    if (prepared) await ask("/api/sound", { video: prepared }, { method: "HEAD", signal: preparations.next() });
  } catch {} // reported when that video's turn comes
}

const mayLeave = () => form.state.status !== "edited" || confirm("Leave this video without saving your changes?");

async function go(query, otherwise) {
  const { name } = await ask("/api/find", { after: video?.name ?? "", ...query });
  if (!name) say(`${$("message").textContent} ${otherwise}`.trim(), $("message").className || "news"); // after a save's
  else if (mayLeave()) await open(name);
}

const next = () => go({ kind: $("kind").value }, {
  todo: "Nothing is left for you to label. `avel export` makes the dataset.",
  disputed: "No video is disputed.",
  skipped: "No video is skipped.",
}[$("kind").value]);

async function store({ name, fingerprint }, entry, revision) {
  const answer = await ask("/api/video", { video: name }, { send: { ...entry, annotator, fingerprint, replacing: revision } });
  written.set(name, answer.own?.revision ?? 0);
  return answer;
}

/** Gives whether to move on: not from something that the user should see. */
async function save(verdict) {
  const { state } = form, before = video, entry = { verdict, ...(verdict === "event" && form.event(video)) }, earlierSteps = steps;
  try {
    video = await store(video, entry, replacing);
  } catch (error) {
    if (error.status !== 409) throw error;
    [video, refusedVerdict, $("conflict").hidden] = [await ask("/api/video", { video: video.name }), verdict, false];
    form.set({ status: "edited" });
    showStanding(video, analysis?.suggestion);
    $("conflict").scrollIntoView({ block: "nearest" });
    throw new Error(`${error.message}; keep or replace it, under the video`);
  }
  const isNew = video.own.revision !== before.own?.revision, isEditedSince = steps !== earlierSteps;
  if (isNew) setSteps(steps.toSpliced(earlierSteps.length, 0, { state, video: before, entry: before.own ?? { verdict: "withdrawn" } }));
  if (verdict === "event") lastLabel = video.own.label;
  const edited = form.state;
  showOwn();
  if (isEditedSince) form.set(edited);
  const needsLook = video.warnings.length > 0 || video.differences.length > 0;
  say([`Saved ${video.name}: ${inWords(video.own)}.`, ...video.warnings, outcomeOf(video)].join(" ").trim(), needsLook ? "warning" : "news");
  if (needsLook && isNew) holdVerdicts();
  return !(needsLook && isNew);
}

/** A verdict counts only for a video that has been in view, and never as a double click's second half. */
function decide(verdict, event, then) {
  if (!video || waiting || event.detail > 1) return;
  // A skip never replaces an entry, and records nothing about a video that has only flashed by.
  if (verdict === "skip" && (glance || video.own || !video.fingerprint)) return act(next);
  if (!glance) act(async () => (await save(verdict)) && then?.());
}

async function undo() {
  const step = steps.at(-1);
  if (!step || (step.video && !mayLeave())) return;
  if (step.video) {
    const { name } = step.video;
    const answer = await store(step.video, step.entry, written.get(name)).catch((error) => {
      if (error.status) setSteps(steps.filter((other) => other.video?.name !== name)); // refused for good
      throw error;
    });
    if (name === video.name) video = answer;
    else await open(name);
    showOwn();
    say(`Undone. ${name} ${video.own ? `has your earlier entry again: ${inWords(video.own)}` : "has no entry of yours"}.`, "news");
  }
  setSteps(steps.filter((other) => other !== step));
  if (!step.video || step.state.status === "edited") form.set(step.state);
  offer();
}

function resolveConflict(action) {
  if (waiting || $("conflict").hidden) return;
  setSteps(steps.filter((step) => step.video && step.video.name !== video.name)); // the others led to an outdated entry
  act(action);
}

async function goBack() {
  const name = new URLSearchParams(location.search).get("video");
  if (!name || name === video.name) return;
  if (mayLeave()) await open(name, "replaceState");
  else history.pushState(null, "", address("/", { video: video.name }));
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
    setSteps([]);
    await open(video.name);
  }
}

const CLICKS = {
  previous: () => act(() => go({ kind: "any", back: 1 })),
  following: () => act(() => go({ kind: "any" })),
  next: () => act(next),
  save: (event) => decide("event", event),
  "save-next": (event) => decide("event", event, next),
  none: (event) => decide("none", event, next),
  skip: (event) => decide("skip", event, next),
  undo: () => act(undo),
  keep: () => resolveConflict(() => (setSteps([...steps, { state: form.state }]), showOwn())),
  replace: () => resolveConflict(() => ((replacing = video.own?.revision ?? 0), save(refusedVerdict))),
  play: () => sound.toggle(),
  video: () => sound.toggle(),
  "play-event": () => sound.play(form.span[0] || 0, form.span[1] || undefined),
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
  KEYS[control.dataset.key] = (event) => event.repeat || CLICKS[control.id](event);
}

function onKey(event) {
  const { target } = event, key = event.key === " " ? "Space" : event.key?.length === 1 ? event.key.toUpperCase() : event.key;
  const typing = target.matches("select, input:not([type=checkbox])");
  const isUndo = key === "Z" && !event.shiftKey && !event.altKey; // with Ctrl or Cmd too
  if (event.isComposing || (!isUndo && (event.metaKey || event.ctrlKey !== event.altKey))) return; // both together are AltGr
  if (key === "Enter" && target.id === "search") { // it keeps the focus, for the next match
    return event.repeat || act(() => go({ kind: "any", text: target.value }, "No video has that in its name."));
  }
  if (key === "Escape" || (typing && key === "Enter" && !event.repeat)) target.blur();
  if (typing && key === "Enter" && !$("entry").contains(target)) holdVerdicts();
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
$("entry").addEventListener("input", (event) => edit({}, event.target));
$("entry").addEventListener("focusout", () => (typedIn = null));
$("annotator").addEventListener("change", () => act(changeAnnotator).then(() => ($("annotator").value = annotator)));
document.addEventListener("keydown", onKey);
window.addEventListener("beforeunload", (event) => form.state.status === "edited" && event.preventDefault());
window.addEventListener("popstate", () => act(goBack));
sound.audio.addEventListener("timeupdate", () => ($("clock").textContent = `${sound.audio.currentTime.toFixed(2)} s`));
for (const event of ["play", "pause", "emptied"]) {
  sound.audio.addEventListener(event, () => ($("play").textContent = sound.audio.paused ? "Play" : "Pause"));
}
act(start);
