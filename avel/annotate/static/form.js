// The entry that is being made: its fields, its span on the timeline, and whether it is saved.
import { parseTime } from "/web/times.js";

const STATUSES = { suggested: "Suggested by bgmsep; not saved", edited: "Not saved", saved: "Saved", empty: "" };
const FIELDS = ["label", "onset", "offset", "music", "irrelevant"];

const $ = (id) => document.getElementById(id);
const property = (id) => ($(id).type === "checkbox" ? "checked" : "value");

export class Form {
  /** Replaced at each change, so an earlier one can be given to `set`. A late suggestion leaves `touched` fields alone. */
  state = { values: {}, status: "empty", touched: [], detail: "" };

  constructor(timeline) {
    this.timeline = timeline;
  }

  get span() {
    return [parseTime($("onset").value), parseTime($("offset").value)];
  }

  set({ values = {}, ...rest }) {
    for (const [id, value] of Object.entries(values)) $(id)[property(id)] = value;
    this.state = { ...this.state, ...rest, values: Object.fromEntries(FIELDS.map((id) => [id, $(id)[property(id)]])) };
    const { status, detail } = this.state, [start, end] = this.span;
    $("status").dataset.is = $("timeline").dataset.is = status;
    $("status").textContent = STATUSES[status] + (status === "saved" && detail ? `: ${detail}` : "");
    this.timeline.mark(start < end ? [{ start, end }] : []);
  }

  /** The event, for the server. A refused field takes the focus at once, so that what is typed next is no shortcut. */
  event({ duration_s, stated_s }) {
    const [onset_s, offset_s] = this.span, { label, music, irrelevant } = this.state.values;
    const end = `${duration_s?.toFixed(2)} s`, remedy = "drag across the waveform, or type a time such as 90 or 1:30";
    const refusal = [
      [!label.trim(), "label", "the class is missing; type it"],
      [Number.isNaN(onset_s), "onset", `the start is not a time; ${remedy}`],
      [Number.isNaN(offset_s), "offset", `the end is not a time; ${remedy}`],
      [offset_s > duration_s + 0.01, "offset", `the ${stated_s ? "file is cut off" : "video ends"} at ${end}; end the event by then`],
      [onset_s >= offset_s, "offset", "the event must start before it ends; correct its times"],
    ].find(([applies]) => applies);
    if (!refusal) return { label, onset_s, offset_s, has_music: music, audio_irrelevant: irrelevant };
    $(refusal[1]).focus();
    $(refusal[1]).select();
    throw new Error(`not saved: ${refusal[2]}`);
  }
}
