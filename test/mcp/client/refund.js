// Drives `countersign mcp` with the official TypeScript client, as a model that retries would.
// The arguments are the server's command line.
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "refund-agent", version: "1.0.0" });
await client.connect(new StdioClientTransport({ command, args }));

const { tools } = await client.listTools();
assert.deepEqual(tools.map((tool) => tool.name).sort(), ["await", "invoice", "refund", "status", "status_action"]);
const schema = tools.find((tool) => tool.name === "refund").inputSchema;
assert.deepEqual(schema.properties.action.required, ["order", "amount"]);

async function call(name, input) {
  const result = await client.callTool({ name, arguments: input });
  assert.ok(!result.isError, result.content[0].text);
  return result.structuredContent;
}

const action = { order: "1042", amount: 4200 };
const first = await call("refund", { id: "try-1", action });
const second = await call("refund", { id: "try-2", action });
assert.equal(first.status, "pending");
assert.equal(second.effect_id, first.effect_id);
console.log("pending", first.id);

const done = await call("await", { id: first.id });
assert.equal(done.verified, true);
const third = await call("refund", { id: "try-3", action });
assert.equal(third.next, "skip");
assert.equal(third.effect_id, first.effect_id);
await client.close();
