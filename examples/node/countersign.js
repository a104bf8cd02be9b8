// A Countersign client on the official NATS client.
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, nkeyAuthenticator } from "@nats-io/transport-node";

const TRIES = 8;

// Refused is the service saying no. Programs go by code, which is stable.
export class Refused extends Error {
  constructor({ code, message }) {
    super(`${code}: ${message}`);
    this.code = code;
  }
}

// open connects as the principal of a credentials file.
export async function open(url, credentialsFile) {
  const credentials = await readFile(credentialsFile, "utf8");
  const [, tenant, project, name] = credentials.match(/principal ([\w-]+)\/([\w-]+)\/([\w-]+)/) ?? [];
  const seed = credentials.match(/^SU\w+/m)?.[0];
  if (!name || !seed) throw new Error(`${credentialsFile} is not a Countersign credentials file`);

  const nats = await connect({
    servers: url,
    authenticator: nkeyAuthenticator(new TextEncoder().encode(seed)),
    // The server lets a principal receive replies under this prefix alone.
    inboxPrefix: `_INBOX.${tenant}.${project}.${name}`,
    maxReconnectAttempts: -1,
  });

  // call sends one command, again if need be: every command is safe to repeat.
  async function call(verb, body, timeout = 15_000) {
    const subject = `countersign.cmd.${tenant}.${project}.${name}.${verb}`;
    for (let attempt = 1; ; attempt++) {
      const reply = await nats.request(subject, JSON.stringify(body), { timeout }).then(
        (message) => message.json(),
        (lost) => ({ error: { code: "unavailable", message: lost.message } }),
      );
      if (!reply.error) return reply;
      if (attempt === TRIES || !["busy", "unavailable"].includes(reply.error.code)) throw new Refused(reply.error);
      await sleep(50 * 2 ** attempt);
    }
  }

  return { nats, call, notices: `countersign.notice.${tenant}.${project}.>` };
}
