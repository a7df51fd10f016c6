// Makes one call with OpenAI's Node SDK for each case on standard input, and prints what each gave.
const { OpenAI } = require("openai");

const parameters = { type: "object", properties: { number: { type: "integer" } } };

async function chat({ stream, outcome }) {
  const client = new OpenAI({ maxRetries: 0 });
  const asked = { model: "m", messages: [{ role: "user", content: "Hi" }], max_tokens: 50 };
  if (outcome === "tool_call") asked.tools = [{ type: "function", function: { name: "find", parameters } }];
  const { choices } = stream
    ? await client.chat.completions.stream(asked).finalChatCompletion()
    : await client.chat.completions.create(asked);
  const { finish_reason: reason, message } = choices[0];
  return { reason, text: message.tool_calls?.[0].function.arguments ?? message.content ?? "" };
}

(async () => {
  for (const each of JSON.parse(require("fs").readFileSync(0, "utf8"))) {
    Object.assign(process.env, each.environment);
    const seen = await chat(each).catch((error) => ({
      error: error.constructor.name,
      message: error.message,
      status: error.status,
      wait: error.headers?.get("retry-after") ?? null,
    }));
    console.log(JSON.stringify(seen));
  }
})();
