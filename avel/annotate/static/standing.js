// Where the folder and the open video stand. Whatever users wrote is set as text, never as markup.
const STATES = {
  unlabelled: "Unlabelled", second: "Wants a second annotator", disputed: "Disputed: wants another annotator", settled: "Done",
};
export const VERDICTS = { none: "no event", skip: "skipped" };

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const listed = (items) => new Intl.ListFormat("en").format(items);

export const inWords = (entry) => VERDICTS[entry.verdict]
  ?? `${entry.label}, ${entry.onset_s.toFixed(2)} to ${entry.offset_s.toFixed(2)} s`
    + (entry.has_music ? ", BGM" : "") + (entry.audio_irrelevant ? ", irrelevant audio" : "");

/** What several annotators' entries come to, once this one may know. */
export function outcomeOf({ differences, settled }) {
  if (differences.length) return `Disputed: the entries differ on ${listed(differences)}.`;
  return settled ? `Settled as ${inWords(settled)}.` : "";
}

export function showStanding(video, suggestion) {
  const { unlabelled = 0, second = 0, disputed = 0, settled = 0 } = video.progress, total = unlabelled + second + disputed + settled;
  Object.assign($("bar"), { max: total, value: total - unlabelled });
  $("progress").textContent = `${count(total - unlabelled)} of ${count(total)} labelled`
    + (second ? ` · ${count(second)} for a second annotator` : "") + (disputed ? ` · ${count(disputed)} disputed` : "");
  $("name").textContent = video.name;
  $("facts").textContent = `Video ${count(video.position)}` + (video.problem ? "" : ` · ${video.duration_s.toFixed(2)} s`)
    + (video.stated_s ? `, cut off from ${video.stated_s.toFixed(2)} s` : "");
  $("state").textContent = video.is_replaced ? "Replaced since it was labelled" : STATES[video.state];
  $("state").dataset.is = video.state;
  $("classes").replaceChildren(...video.classes.map((name) => new Option(name)));
  $("entries").replaceChildren();
  if (video.own) addRow(`${video.own.annotator} (you)`, video.own, "own");
  for (const entry of video.others) addRow(entry.annotator, entry);
  if (video.settled) addRow("Settled as", video.settled, "settled");
  if (video.differences.length) {
    Object.assign($("entries").insertRow().insertCell(), { colSpan: 6, textContent: outcomeOf(video) }).dataset.is = "disputed";
  }
  if (suggestion) addRow("bgmsep's suggestion", suggestion, "suggestion");
}

function addRow(who, entry, className = "") {
  const row = Object.assign($("entries").insertRow(), { className }), flag = (value) => (value === undefined ? "" : value ? "yes" : "no");
  const cells = entry.verdict in VERDICTS
    ? [`(${VERDICTS[entry.verdict]})`, "", "", "", ""]
    : [entry.label ?? "", entry.onset_s.toFixed(2), entry.offset_s.toFixed(2), flag(entry.has_music), flag(entry.audio_irrelevant)];
  for (const text of [who, ...cells]) row.insertCell().textContent = text;
}
