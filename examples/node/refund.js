// Asks for a refund over NATS and waits for its receipt. It is safe to run again after any failure.
import { open, Refused } from "./countersign.js";

const [url, credentials, order, amount] = process.argv.slice(2);
if (!/^\d+$/.test(amount)) {
  console.error("usage: node refund.js NATS_URL CREDENTIALS_FILE ORDER AMOUNT");
  process.exit(2);
}

const { nats, call } = await open(url, credentials);
try {
  const id = `refund/order-${order}`;
  let operation = await call("propose", { kind: "refund", id, action: { order, amount: Number(amount) } });
  while (!operation.settled) {
    console.error(operation.advice);
    operation = await call("await", { id, timeout: "60s" }, 75_000);
  }
  if (!operation.confirmed) throw new Refused({ code: operation.status, message: operation.advice });
  // A reviewer may have edited the action, so report the one that ran.
  const { action, effect_id, verified } = operation;
  console.log(JSON.stringify({ id, action, effect_id, verified }));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await nats.close();
}
