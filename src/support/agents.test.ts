import { once } from "node:events";
import https from "node:https";
import { expect, onTestFinished, test } from "vitest";
import { issueAuthority, issueServing } from "../server/https/issue.ts";
import { createAgent } from "./agents.ts";

test("each connection of a pool has the authority and the certificate of its own request", async () => {
  const lifetime = { notBefore: new Date(Date.now() - 60_000), notAfter: new Date(Date.now() + 60_000) };
  const [right, wrong] = await Promise.all(["right", "wrong"].map((name) => issueAuthority(name, lifetime, "ECDSA")));
  const serving = await issueServing(right, ["127.0.0.1"], lifetime, "ECDSA");
  const server = https.createServer({ ...serving, requestCert: true, rejectUnauthorized: false }, (request, reply) =>
    reply.setHeader("x-caller", request.socket.getPeerCertificate().subject?.CN ?? "nobody").end(),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close());
  const agent = createAgent("https:", { proxyFor: () => undefined });
  const callerWith = async (options) => {
    const request = https.get({ agent, host: "127.0.0.1", port: server.address().port, ...options });
    const [reply] = await once(request, "response");
    return reply.resume().headers["x-caller"];
  };
  expect(await callerWith({ ca: right.cert, ...right })).toBe("right");
  expect(await callerWith({ ca: right.cert, ...wrong })).toBe("wrong");
  expect(await callerWith({ ca: right.cert })).toBe("nobody");
  await expect(callerWith({ ca: wrong.cert })).rejects.toThrow("not trusted");
  expect(await callerWith({ rejectUnauthorized: false })).toBe("nobody");
  await expect(callerWith({})).rejects.toThrow("not trusted");
});
