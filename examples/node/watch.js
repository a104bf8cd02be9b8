// Prints each transition in a project. It needs the credentials of an operator or an auditor.
import { HTTP } from "cloudevents";
import { open, Refused } from "./countersign.js";

const [url, credentials] = process.argv.slice(2);
if (!credentials) {
  console.error("usage: node watch.js NATS_URL CREDENTIALS_FILE");
  process.exit(2);
}

const { nats, call, notices } = await open(url, credentials);
const subscription = nats.subscribe(notices);
await nats.flush();
console.error(`Watching ${notices}`);

for await (const message of subscription) {
  // A notice is a CloudEvent in structured mode, which is the same JSON on every transport.
  const notice = HTTP.toEvent({ headers: { "content-type": "application/cloudevents+json" }, body: message.string() });
  notice.validate();
  // It holds no content and can come twice. Its subject is the handle, and get is the truth.
  try {
    const operation = await call("get", { handle: notice.subject });
    console.log(notice.type, JSON.stringify(operation.id), operation.status);
  } catch (error) {
    if (!(error instanceof Refused && error.code === "not_found")) throw error;
    console.log(notice.type, notice.subject, "deleted");
  }
}
