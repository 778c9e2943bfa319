// Prints the o200k_base tokens of each text in a JSON list, one count a line.

import { readFileSync } from "node:fs";
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";

/** @type {string[]} */
const texts = JSON.parse(readFileSync(process.argv[2], "utf8"));
for (const text of texts) {
  console.log(countTokens(text));
}
