// Calls the server of `rlsweep ui`.

const TOKEN = new URLSearchParams(location.search).get("token");
const PATIENCE = 12_000;

// The server could not be reached, or is not the one that this page came from.
export class Offline extends Error {}

export const urlOf = (path, query) => `/api/${path}?${new URLSearchParams({ ...query, token: TOKEN })}`;

// With a `body`, it is a POST. A refusal is thrown with the server's explanation.
export async function call(path, query = {}, body = undefined, patience = PATIENCE) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  let reply, text;
  try {
    reply = await fetch(urlOf(path, query), { ...post, signal: AbortSignal.timeout(patience) });
    text = await reply.text();
  } catch {
    throw new Offline("the connection to rlsweep ui is lost; check that it still runs in its terminal");
  }
  if (reply.ok) return JSON.parse(text);
  if (reply.status === 403)
    throw new Offline("this page is from an earlier rlsweep ui; open the URL that the new one printed");
  throw new Error(
    reply.status === 400 && text.startsWith("{")
      ? JSON.parse(text).refusal
      : `rlsweep ui answered with ${reply.status}; its terminal says why`,
  );
}
