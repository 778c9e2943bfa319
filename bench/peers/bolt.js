// A minimal Bolt app, which acknowledges /triage with REPLY. It prints its port.

import { App } from "@slack/bolt";

/** @type {import("@slack/bolt").RespondArguments} */
const reply = JSON.parse(process.env.REPLY ?? "");

const app = new App({
  token: process.env.SLACK_BOT_TOKEN,
  signingSecret: process.env.SLACK_SIGNING_SECRET,
  clientOptions: { slackApiUrl: process.env.SLACK_API_URL },
});
app.command("/triage", ({ ack }) => ack(reply));

const server = await app.start({ host: "127.0.0.1", port: 0 });
console.log(/** @type {import("node:net").AddressInfo} */ (server.address()).port);
