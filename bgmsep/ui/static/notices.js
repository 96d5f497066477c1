// Messages, which float above the page and so are always in view. Whatever users wrote is set as text, never as markup.
export const $ = (id) => document.getElementById(id);

/** Show a notice, or hide it if there is no text. Parts with `data-in` appear only in the states that they name. */
export function notify(id, text, state = "") {
  const notice = $(id), line = notice.querySelector("p");
  [notice.hidden, notice.dataset.is] = [!text, state];
  if (line.textContent !== text) line.textContent = text;
  for (const part of notice.querySelectorAll("[data-in]")) part.hidden = !part.dataset.in.split(" ").includes(state);
  return notice;
}

export const say = (text) => notify("message", text);

/** Say what went wrong, unless the request was only given up. */
export function complain(error) {
  if (error.name !== "AbortError") notify("message", error.message, "failed");
}

export function dismissAll() {
  for (const button of document.querySelectorAll("[data-dismiss]:not([hidden])")) button.click();
}

for (const button of document.querySelectorAll("[data-dismiss]")) button.addEventListener("click", () => (button.parentElement.hidden = true));
