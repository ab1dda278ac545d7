// Calls to the server, for every page. Addresses are relative, so they also work under a proxy's path prefix.

import { askForToken, currentToken } from "./token.js";

const RETRIES = 3;
const listeners = [];
let wasOffline = false;

// `status` is 0 where no reply came.
export class Refusal extends Error {
  constructor(status, detail, isOffline = false) {
    super(detail);
    Object.assign(this, { status, isOffline });
  }

  // The same request may well work later.
  get isPassing() {
    return !this.status || this.status >= 500;
  }
}

// `listener` hears when the server answers again.
export const onReconnect = (listener) => listeners.push(listener);
export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

// Gives the reply's JSON, or else its content as a blob. It waits for a token where the server wants one, and tries
// again while the server is busy. `body` is a form, or anything that JSON can hold.
export async function call(path, { method = "GET", body, seconds = 120 } = {}) {
  for (let retries = 0; ; ) {
    const token = currentToken();
    const [reply, content] = await exchange(path, method, body, token, seconds);
    if (reply.ok) {
      noteOnline();
      return content;
    }
    if (reply.status === 401) await askForToken(token);
    else if (reply.status === 503 && retries++ < RETRIES) await pause(1000 * (Number(reply.headers.get("Retry-After")) || 1));
    else throw new Refusal(reply.status, (typeof content?.detail === "string" && content.detail) || `the server answered ${reply.status}`);
  }
}

function noteOnline() {
  if (!wasOffline) return;
  wasOffline = false;
  for (const listener of listeners) listener();
}

async function exchange(path, method, body, token, seconds) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const headers = { ...(isJson && { "Content-Type": "application/json" }), ...(token && { Authorization: `Bearer ${token}` }) };
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), 1000 * seconds);
  let reply;
  try {
    reply = await fetch(path, { method, headers, body: isJson ? JSON.stringify(body) : body, signal: patience.signal });
    const hasJson = reply.status !== 204 && reply.headers.get("Content-Type")?.startsWith("application/json");
    return [reply, await (hasJson ? reply.json() : reply.blob())];
  } catch {
    if (reply && !reply.ok) return [reply, null];
    if (patience.signal.aborted) throw new Refusal(0, `the server did not answer in ${seconds} seconds`);
    wasOffline = true;
    throw new Refusal(0, "the server cannot be reached", true);
  } finally {
    clearTimeout(timer);
  }
}

// Returns a function to call at each request. That gives a check of whether it is still the newest, to drop late replies.
export function turns() {
  let newest = 0;
  return () => {
    const started = ++newest;
    return () => started === newest;
  };
}
