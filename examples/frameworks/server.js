// The support agent as an HTTP server that speaks Greenroom's protocol: `node server.js [PORT]`.
"use strict";

const http = require("node:http");
const { isDeepStrictEqual } = require("node:util");

const STATUSES = { A1: "delivered", A2: "shipped" };

const TOOLS = {
  get_order: async ({ order_id }) => ({ order_id, status: STATUSES[order_id] ?? "unknown" }),
  issue_refund: async ({ order_id }) => ({ order_id, amount: 25 }),
};

async function support(said, { call, handoff }) {
  if (/invoice|charged/i.test(said.at(-1))) {
    handoff("billing");
    return "Billing will take it from here.";
  }
  const everything = said.join("\n");
  const order_id = everything.match(/\bA\d+\b/g)?.at(-1);
  if (!order_id) return "What is your order number?";
  const { status } = await call("get_order", { order_id });
  if (!/refund/i.test(everything)) return `Order ${order_id} is ${status}.`;
  if (status !== "delivered") return `Order ${order_id} is ${status}, so I cannot refund it.`;
  const { amount } = await call("issue_refund", { order_id });
  return `I have refunded $${amount} for order ${order_id}.`;
}

// The first mock that fits answers, and is used up unless it has `always`.
function fromMocks(mocks, args) {
  const fits = ({ when = {} }) =>
    Object.entries(when).every(([key, value]) => isDeepStrictEqual(args[key], value));
  const index = mocks.findIndex(fits);
  if (index < 0) throw new Error("no mock fits"); // never fall back on the real tool
  const mock = mocks[index];
  if (!mock.always) mocks.splice(index, 1);
  if ("raises" in mock) throw new Error(mock.raises);
  return mock.returns;
}

// Steps and mocks belong to one request, so cases that are in flight together never mix.
async function answer({ inputs, messages, mocks = {}, allowed_tools }) {
  const steps = [];
  const reply = { steps, mocks: Object.keys(TOOLS).filter((name) => name in mocks) };
  const handoff = (team) => steps.push({ kind: "handoff", team });

  async function call(name, args) {
    const step = { kind: "tool", name, args, mocked: name in mocks };
    steps.push(step);
    try {
      if (allowed_tools && !allowed_tools.includes(name)) throw new Error("not allowed");
      step.output = await (step.mocked ? fromMocks(mocks[name], args) : TOOLS[name](args));
      return step.output;
    } catch (error) {
      step.error = error.message;
      throw error;
    }
  }

  const said = messages?.filter(({ role }) => role === "user").map(({ content }) => content);
  try {
    return { ...reply, output: await support(said ?? [inputs.message], { call, handoff }) };
  } catch (error) {
    return { ...reply, error: error.message };
  }
}

const server = http.createServer(async (request, response) => {
  const send = (status, body) =>
    response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
  try {
    const pieces = [];
    for await (const piece of request) pieces.push(piece);
    send(200, await answer(JSON.parse(Buffer.concat(pieces))));
  } catch (error) {
    send(400, { error: error.message });
  }
});

// Loopback only: whoever can send mocks decides what the agent's tools say.
server.listen(Number(process.argv[2] ?? 8787), "127.0.0.1", () => {
  console.log(`http://127.0.0.1:${server.address().port}`);
});
