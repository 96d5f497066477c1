// Requests to the page's own server.
export const address = (path, query) => `${path}?${new URLSearchParams(query)}`;
export const noAnswer = () => new Error(`${document.documentElement.dataset.command} does not answer; start it again, then try once more`);

/** The answer, as JSON or as bytes. With `send` it is a POST. A refusal throws the server's message and `status`. */
export async function ask(path, query = {}, { send, ...options } = {}) {
  const post = send && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(send) };
  let response, answer;
  try {
    response = await fetch(address(path, query), { ...post, ...options });
    answer = await (response.headers.get("Content-Type") === "application/json" ? response.json() : response.arrayBuffer());
  } catch {
    throw options.signal?.aborted ? options.signal.reason : noAnswer();
  }
  options.signal?.throwIfAborted();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

/** Of requests for one thing, only the latest matters: `next` aborts the one before, and gives the new one's signal. */
export class Latest {
  #controller;

  next() {
    this.#controller?.abort();
    return (this.#controller = new AbortController()).signal;
  }
}
