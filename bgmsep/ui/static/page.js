// Opening a file, and keeping the sound, the picture and the controls in step with its edits.
import { Latest, address, ask } from "/web/ask.js";
import { Player } from "/web/player.js";
import { Timeline } from "/web/timeline.js";
import { formatTime } from "/web/times.js";
import { copy, onFiles, stopCopying } from "./dropping.js";
import { Edits } from "./edits.js";
import { Exporting } from "./exporting.js";
import { onKeys } from "./keys.js";
import { $, complain, dismissAll, say } from "./notices.js";
import { Sound } from "./sound.js";
import { Spans } from "./spans.js";
import { Survey } from "./survey.js";

const SURVEY_SHOWN_MS = 250; // between repaints, while pieces arrive

const edits = new Edits(), sound = new Sound(), opening = new Latest();
const player = new Player($("video"), $("video-note"), sound);
const timeline = new Timeline($("timeline"), sound, {
  snaps: true,
  onDrag: (start, end, index) => (index === undefined ? spans.add(tool, start, end) : spans.move(index, start, end)),
  onClick: (time, target) => {
    if (target.span) spans.add(tool, ...target.span);
    else if (target.closest(".span")) spans.select(Number(target.closest(".span").dataset.index));
    else spans.selectAt(time);
  },
});
const survey = new Survey(() => [...timeline.view, sound.currentTime]);
const spans = new Spans(edits, timeline), exporting = new Exporting(edits);
const [musicBars, inPoint] = ["", "in-point"].map((className) => (
  timeline.track.appendChild(Object.assign(document.createElement("div"), { className }))
));

let file, guide, view = "after", tool = "clean", surveyTimer, notesSaid;

/** Show a file that the server has described, or none. */
function show(described) {
  [file, guide, notesSaid, inPoint.hidden] = [described, null, "", true];
  document.body.dataset.is = file ? "editing" : "empty";
  document.title = file ? `${file.name} – bgmsep` : "bgmsep";
  $("name").textContent = file?.name ?? "";
  $("facts").textContent = file ? factsOf(file.audio) : "";
  document.querySelector("main").dataset.shape = file?.video ? "landscape" : "none";
  Object.assign($("video"), { muted: true, controls: false });
  sound.load(null);
  survey.load(null);
  player.show(file?.video, { file: file?.key });
  timeline.show(file?.duration_s, file && survey);
  exporting.show(file);
  if (!file) return;
  edits.open(file.key);
  spans.select(null);
  render();
  showClock();
}

function factsOf({ sample_rate, channels, track, track_count }) {
  const facts = [`${sample_rate / 1000} kHz`, ["mono", "stereo"][channels - 1] ?? `${channels} channels, played here in mono`];
  return [...facts, ...(track_count > 1 ? [`playing audio track ${track} of ${track_count}`] : [])].join(" · ");
}

/** The file in the address, or else the one given to the command. */
async function openFromAddress() {
  const signal = opening.next();
  try {
    const key = new URLSearchParams(location.search).get("file") ?? (await ask("/api/first", {}, { signal })).key;
    history.replaceState(null, "", key ? address("/", { file: key }) : "/");
    show(key && (await ask("/api/file", { file: key }, { signal })));
  } catch (error) {
    if (!signal.aborted) show(null);
    complain(error);
  }
}

/** While it is being copied, the browser plays it as it is. If it is refused, the last file comes back. */
async function openDropped([dropped, ...others]) {
  if (others.length) return complain(new Error("drop one file at a time; `bgmsep clean` takes many"));
  const signal = opening.next(), video = $("video"), original = URL.createObjectURL(dropped);
  say("");
  show(null);
  [document.body.dataset.is, $("name").textContent] = ["copying", dropped.name];
  Object.assign(video, { src: original, muted: false, controls: true });
  try {
    const { key } = await copy(dropped), described = await ask("/api/file", { file: key }, { signal });
    const { currentTime, paused } = video;
    history.pushState(null, "", address("/", { file: key }));
    show(described);
    if (currentTime) timeline.seek(currentTime);
    if (!paused) sound.play();
  } catch (error) {
    complain(error);
    if (!signal.aborted) openFromAddress();
  } finally {
    URL.revokeObjectURL(original);
  }
}

async function addSongs(dropped) {
  say("");
  try {
    const added = [];
    for (const song of dropped) added.push(await copy(song, { song: 1 }));
    const songs = [...new Map([...edits.now.songs, ...added].map((song) => [song.key, song])).values()];
    guide = null; // even if none is new, as the server may have lost one
    edits.change({ songs });
  } catch (error) {
    complain(error);
  }
}

function render() {
  if (!file) return;
  if (guide !== JSON.stringify(edits.guide)) {
    sound.load(file, edits.guide);
    survey.load(file, edits.guide, sound);
  }
  guide = JSON.stringify(edits.guide);
  [$("undo").disabled, $("redo").disabled] = [!edits.canStep(-1), !edits.canStep(1)];
  spans.render();
  exporting.refresh();
  showSongs();
  showChoices();
}

function showChoices() {
  for (const button of $("views").children) button.ariaPressed = button.dataset.view === view;
  for (const button of $("tools").children) button.ariaPressed = button.dataset.tool === tool;
  $("timeline").style.setProperty("--tool", `var(--${tool === "clean" ? "accent" : tool})`);
  for (const part of [sound, survey]) part.mix(view, edits.steps);
  timeline.repaint();
}

function showSongs() {
  const { songs, allMusic } = edits.now, heard = survey.found("heard"), list = $("songs");
  while (list.children.length > songs.length) list.lastElementChild.remove();
  songs.forEach(({ name }, index) => {
    const row = list.children[index] ?? list.appendChild($("song-row").content.firstElementChild.cloneNode(true));
    const [title, standing, remove] = row.children;
    title.textContent = name;
    standing.textContent = heard.includes(name) ? "heard" : survey.share < 1 ? "searching…" : "not heard";
    remove.onclick = () => edits.change({ songs: songs.toSpliced(index, 1) });
  });
  [$("song-hint").hidden, $("all-music-row").hidden, $("all-music").checked] = [songs.length > 0, !songs.length, allMusic];
}

function showSurvey() {
  surveyTimer = null;
  if (!file) return;
  const music = survey.spans("music"), other = survey.spans("other_music"), notes = [...new Set(survey.found("notes"))].join("; ");
  const bar = (className, label) => (span) => {
    const title = `${label}, ${span.map((time) => formatTime(time, 1)).join(" to ")}. Click to mark it.`;
    const element = Object.assign(document.createElement("div"), { className, title, span });
    element.dataset.label = label;
    return timeline.place(element, ...span);
  };
  musicBars.replaceChildren(...music.map(bar("music", "Music")), ...other.map(bar("music other", "Other music, left in")));
  const total = music.reduce((sum, [start, end]) => sum + end - start, 0);
  $("survey").textContent = survey.share < 1 ? `Finding music… ${Math.floor(100 * survey.share)}%`
    : total ? `${formatTime(Math.max(total, 1), 0)} of music` : other.length ? "Only other music" : "No music found";
  $("survey").ariaBusy = survey.share < 1;
  if (notes && notes !== notesSaid) say(`${file.name}: ${(notesSaid = notes)}`);
  showSongs();
  timeline.repaint();
}

function showClock() {
  if (file) $("clock").textContent = `${formatTime(sound.currentTime)} / ${formatTime(file.duration_s, 0)}`;
  Object.assign($("play"), { ariaLabel: sound.paused ? "Play" : "Pause", ariaBusy: sound.isWaiting });
  $("play").querySelector("use").setAttribute("href", sound.paused ? "#i-play" : "#i-pause");
}

function markIn() {
  Object.assign(timeline.place(inPoint, sound.currentTime), { hidden: false, time: sound.currentTime });
}

function markOut() {
  if (inPoint.hidden) return say("Press I where the span starts, then O where it ends.");
  inPoint.hidden = true;
  spans.add(tool, ...[inPoint.time, sound.currentTime].sort((a, b) => a - b));
}

const toggle = () => (sound.paused ? sound.play() : sound.pause());
const skip = (seconds) => timeline.seek(sound.currentTime + seconds);
const CLICKS = {
  open: () => $("file-picker").click(),
  choose: () => $("file-picker").click(),
  "add-song": () => $("song-picker").click(),
  "all-music": ({ target }) => edits.change({ allMusic: target.checked }),
  undo: () => edits.step(-1),
  redo: () => edits.step(1),
  play: toggle,
  screen: () => file && toggle(),
  views: ({ target }) => ((view = target.dataset.view ?? view), showChoices()),
  tools: ({ target }) => ((tool = target.dataset.tool ?? tool), showChoices()),
  "zoom-in": () => timeline.zoom(2),
  "zoom-out": () => timeline.zoom(0.5),
};
for (const [id, handler] of Object.entries(CLICKS)) $(id).addEventListener("click", handler);

onKeys(() => Boolean(file), {
  always: { "Ctrl+O": CLICKS.open, Escape: () => (dismissAll(), (inPoint.hidden = true)) },
  once: {
    " ": toggle, I: markIn, O: markOut, "?": () => $("keys").togglePopover(), "Ctrl+S": () => exporting.start(),
    Delete: () => spans.remove(), Backspace: () => spans.remove(), Home: () => timeline.seek(0), End: () => timeline.seek(Infinity),
    "=": CLICKS["zoom-in"], "[": () => spans.visit(sound.currentTime, -1), "]": () => spans.visit(sound.currentTime, 1),
  },
  repeating: {
    ArrowLeft: ({ shiftKey }) => skip(shiftKey ? -10 : -1), ArrowRight: ({ shiftKey }) => skip(shiftKey ? 10 : 1),
    ",": () => skip(-0.04), ".": () => skip(0.04), "Ctrl+Z": ({ shiftKey }) => edits.step(shiftKey ? 1 : -1), "Ctrl+Y": CLICKS.redo,
  },
});
onFiles({ file: openDropped, song: addSongs });

edits.addEventListener("change", render);
edits.addEventListener("unsaved", () => complain(new Error("the browser's storage is full, so a reload would lose this edit; clear this site's data")));
survey.addEventListener("change", () => {
  $("survey").ariaBusy = true;
  surveyTimer ??= setTimeout(showSurvey, survey.share < 1 ? SURVEY_SHOWN_MS : 0);
});
for (const part of [sound, survey]) part.addEventListener("error", ({ detail }) => complain(detail));
for (const event of ["play", "pause", "seeking", "timeupdate"]) sound.addEventListener(event, showClock);
$("video").addEventListener("resize", ({ target: { videoWidth, videoHeight } }) => {
  if (!videoHeight) return;
  document.querySelector("main").dataset.shape = videoWidth < videoHeight ? "portrait" : "landscape";
  document.querySelector("main").style.setProperty("--aspect", videoWidth / videoHeight);
});
window.addEventListener("popstate", () => (stopCopying(), openFromAddress()));
openFromAddress();
