// Calls to the server. Addresses are relative, so the page also works under a proxy's path prefix.

const RETRIES = 5;
let token = "";

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export function useToken(value) {
  token = value;
}

async function call(path, options = {}) {
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  for (let attempt = 0; ; attempt++) {
    const reply = await fetch(path, { ...options, headers }).catch(() => {
      throw new Refusal(0, "the server cannot be reached");
    });
    if (reply.ok) return reply;
    if (reply.status !== 503 || attempt === RETRIES) {
      const problem = await reply.json().catch(() => ({ detail: `the server answered ${reply.status}` }));
      throw new Refusal(reply.status, problem.detail);
    }
    await new Promise((resume) => setTimeout(resume, 1000 * (reply.headers.get("Retry-After") ?? 1)));
  }
}

export const health = async () => (await call("health")).json();
export const example = async (name) => (await call(`examples/${name}.jpg`)).blob();

// An uploaded photo. If the server has dropped it from its cache, it is uploaded again.
export class Scene {
  constructor(file) {
    this.file = file;
  }

  async upload() {
    const body = new FormData();
    body.append("image", this.file);
    Object.assign(this, await (await call("v1/scenes", { method: "POST", body })).json());
  }

  async #ask(route, question) {
    const options = question && {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(question),
    };
    const send = () => call(`v1/scenes/${this.id}/${route}`, options);
    try {
      return await send();
    } catch (refusal) {
      if (refusal.status !== 404) throw refusal;
      await this.upload();
      return send();
    }
  }

  ground = async (question) => (await this.#ask("ground", question)).json();
  picture = async (question) => (await this.#ask("picture", question)).blob();
  photo = async () => (await this.#ask("photo")).blob();
  forget = () => call(`v1/scenes/${this.id}`, { method: "DELETE" }).catch(() => {});
}
