// Prints vercel_ai.json: what the Vercel AI SDK makes of each exchange of vendor_stand_in.py.
// npm install ai @ai-sdk/openai-compatible; node record_vercel_ai.mjs STAND_IN_URL
import { createRequire } from "node:module";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { jsonSchema, readUIMessageStream, streamText, tool } from "ai";

const toolNames = ["issue_refund", "send_email", "list_orders", "note"];
const inputSchema = jsonSchema({ type: "object" });
const tools = Object.fromEntries(toolNames.map((name) => [name, tool({ inputSchema })]));
const recording = { version: createRequire(import.meta.url)("ai/package.json").version };

for (const name of ["text", "parallel", "reasoning", "non_latin", "failure"]) {
  const baseURL = `${process.argv[2]}/${name}/chat/sse`;
  const model = createOpenAICompatible({ name: "stand-in", baseURL, apiKey: "made-up" })("m");
  const start = () => streamText({ model, tools, prompt: "Hi", maxRetries: 0, onError() {} });
  recording[name] = { sse: await start().toUIMessageStreamResponse().text() };
  if (name === "failure") continue;
  for await (const message of readUIMessageStream({ stream: start().toUIMessageStream() })) {
    recording[name].ui_message = message;
  }
  recording[name].model_messages = (await start().response).messages;
}
console.log(JSON.stringify(recording));
