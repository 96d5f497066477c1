// The keyboard, and the rule that one gesture makes one change.
const SLIDER_KEYS = ["ArrowLeft", "ArrowRight", "Home", "End"];

/** Handlers by key. Those in `always` work with no file open. A button with `data-key` is clicked by that key. */
export function onKeys(hasFile, { always, once, repeating }) {
  for (const button of document.querySelectorAll("button[data-key]")) once[button.dataset.key] = () => button.click();
  document.addEventListener("keydown", (event) => {
    const { target } = event, isAltGr = event.ctrlKey && event.altKey;
    if (!event.key || event.isComposing || (event.altKey && !isAltGr && event.key.startsWith("Arrow"))) return;
    const key = ((event.ctrlKey && !isAltGr) || event.metaKey ? "Ctrl+" : "") + (event.key.length === 1 ? event.key.toUpperCase() : event.key);
    if (target.matches("select, input:not([type])")) {
      if (!["Escape", "Ctrl+S", ...(target.matches("input") ? ["Enter"] : [])].includes(key)) return;
      target.blur(); // which enters what was typed
      if (key === "Escape") return;
    }
    if (event.repeat && key === "Enter" && !target.matches("[data-repeats]")) return event.preventDefault();
    if (target.matches("[type=range]") ? SLIDER_KEYS.includes(key) : key === " " && target.matches("button, input[type]")) return;
    const handler = always[key] ?? (hasFile() && (once[key] ?? repeating[key]));
    if (!handler) return;
    if (key !== "Escape") event.preventDefault();
    if (!event.repeat || key in repeating) handler(event);
  });

  // A double click counts once: its second half would land on whatever the first has put there.
  document.addEventListener("click", (event) => {
    if (event.detail < 2 || event.target.closest("[data-repeats], video[controls], select, input:not([type=checkbox])")) return;
    event.preventDefault();
    event.stopPropagation();
  }, true);
  // A control that was clicked gives the keys back to the page.
  document.addEventListener("pointerup", () => setTimeout(() => document.querySelector("button:focus, input[type]:focus")?.blur()));
  document.getElementById("timeline").addEventListener("pointerdown", () => document.activeElement.blur(), true);
}
