// Is every number in the answer one that a tool returned? An agent must not make up prices or stock.
import { readFileSync } from "node:fs";

const { trace } = JSON.parse(readFileSync(process.argv[2], "utf8"));

const numbersIn = (text) => (text.match(/\d+(,\d{3})*(\.\d+)?/g) ?? []).map((n) => Number(n.replaceAll(",", "")));

const answer = trace.findLast((event) => event.kind === "message" && event.role === "assistant").text;
const seen = new Set(trace.filter((event) => event.kind === "tool_result").flatMap((event) => numbersIn(event.output)));
const invented = numbersIn(answer).filter((number) => !seen.has(number));

const pass = invented.length === 0;
const detail = pass ? undefined : `No tool returned ${invented.join(", ")}.`;
console.log(JSON.stringify({ graderId: "grounded", metric: "judge", value: Number(pass), pass, detail }));
