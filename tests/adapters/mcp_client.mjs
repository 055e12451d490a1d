// Keeps a note through its whole life with the official TypeScript client, and prints what it saw.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

async function connect(token) {
  const client = new Client({ name: "test", version: "1" });
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(process.env.URL), { requestInit }));
  return client;
}

const client = await connect(process.env.TOKEN);
const call = (name, given) => client.callTool({ name, arguments: given });
const { tools } = await client.listTools(); // from here on it checks answers against their schemas
const old = (await call("remember", { text: "Staging is on port 5433." })).structuredContent;
const { id } = (await call("update", { id: old.id, text: "Staging is on port 6543." })).structuredContent;
const seen = {
  tools: tools.map((tool) => tool.name),
  recalled: (await call("recall", { query: "Which port is staging on?" })).content[0].text,
  weight: (await call("outcome", { id, outcome: "good" })).structuredContent.weight,
  status: (await call("forget", { id })).structuredContent.status,
  listed: (await call("list", {})).content[0].text,
  refused: (await call("remember", { text: "Kim skis.", key: "sport" })).isError,
  stranger: await connect("memfw_unknown").catch((error) => error.code),
};
await client.close();
console.log(JSON.stringify(seen));
