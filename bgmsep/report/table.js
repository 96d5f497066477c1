// The table of files. Only one page of rows, and only the open players, are in the document, so any number stays quick.
const PAGE_ROWS = 100;
const KINDS = {
  all: () => true,
  music: row => row.music,
  plain: row => !row.music && !row.failed,
  playable: row => row.card,
  notes: row => row.notes,
  failed: row => row.failed,
};
const byId = id => document.getElementById(id);
const folded = text => text.normalize("NFC").toLowerCase();
const collator = new Intl.Collator(undefined, { numeric: true });
const body = document.querySelector("tbody"), headings = document.querySelectorAll("th");
const rows = JSON.parse(byId("rows").textContent).map((row, number) => (
  { ...row, card: byId(`card-${number}`), text: folded(`${row.name} ${row.result}`) }
));
let matches = rows, first = 0;

function addRow(row) {
  const line = body.insertRow(), opener = line.insertCell();
  const add = (textContent = "", className = "") => Object.assign(line.insertCell(), { textContent, className });
  add(row.name);
  add(row.failed ? "" : `${(100 * row.share).toFixed(1)}%`, "number");
  add(row.music?.toFixed(1), "number");
  add(row.length?.toFixed(1), "number");
  add(row.result, row.failed ? "failed" : "");
  if (!row.card) return;
  const button = opener.appendChild(document.createElement("button"));
  const show = isOpen => {
    row.players ??= isOpen ? playersOf(row) : null;
    isOpen ? line.after(row.players) : row.players?.remove();
    button.ariaExpanded = row.isOpen = isOpen;
  };
  Object.assign(button, { textContent: "Listen", onclick: () => show(!row.isOpen) });
  show(Boolean(row.isOpen));
}

function playersOf(row) {
  const line = document.createElement("tr");
  const cell = Object.assign(line.insertCell(), { colSpan: headings.length + 1 });
  cell.append(document.importNode(row.card.content, true));  // a copy: the template's own players would not load
  return line;
}

function showFrom(start) {
  const end = Math.min((first = start) + PAGE_ROWS, matches.length);
  const [from, to, all] = [first + 1, end, matches.length].map(number => number.toLocaleString("en"));
  body.replaceChildren();
  matches.slice(first, end).forEach(addRow);
  byId("position").value = matches.length ? `${from}–${to} of ${all}` : "No file matches";
  byId("previous").disabled = first === 0;
  byId("next").disabled = end === matches.length;
  if (byId("all").getBoundingClientRect().top < 0) byId("all").scrollIntoView();
}

function filter() {
  const words = folded(byId("search").value).split(/\s+/), isOfKind = KINDS[byId("kind").value];
  matches = rows.filter(row => isOfKind(row) && words.every(word => row.text.includes(word)));
  showFrom(0);
}

function sortBy(heading) {
  const { key } = heading.dataset, isNumber = heading.matches(".number");
  const descends = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber, sign = descends ? -1 : 1;
  headings.forEach(other => other.removeAttribute("aria-sort"));
  heading.ariaSort = descends ? "descending" : "ascending";
  // A failed file has no numbers, and comes last either way.
  const byNumber = (a, b) => Boolean(a.failed) - Boolean(b.failed) || sign * (a[key] - b[key]) || 0;
  rows.sort(isNumber ? byNumber : (a, b) => sign * collator.compare(a[key], b[key]));
  filter();
}

headings.forEach(heading => heading.addEventListener("click", () => sortBy(heading)));
byId("search").oninput = byId("kind").onchange = filter;
byId("previous").onclick = () => showFrom(first - PAGE_ROWS);
byId("next").onclick = () => showFrom(first + PAGE_ROWS);
byId("all-failures")?.addEventListener("click", () => {
  [byId("search").value, byId("kind").value] = ["", "failed"];
  filter();
  byId("all").scrollIntoView();
});
if (rows[0]?.card) rows[0].isOpen = true;
filter();
