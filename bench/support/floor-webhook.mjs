// The floor: a webhook that reads each AdmissionReview and judges nothing. Arguments: port, certificate file, key file.
// A PUT teaches it the response for each Pod, so that it denies and patches just as Keelson does.
// At /batched it also answers the requests of one turn together, as Keelson does.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";

const [port, cert, key] = process.argv.slice(2);
let responses = {};

function answer({ request: { uid, object } }) {
  const response = { ...responses[object.metadata.labels.app], uid };
  return JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response });
}

function send(response, body) {
  response.writeHead(200, { "content-type": "application/json", "content-length": Buffer.byteLength(body) }).end(body);
}

let batch = [];

function answerBatch() {
  const replies = batch.map(([response, chunks]) => [response, answer(parse(chunks))]);
  batch = [];
  for (const [response, body] of replies) send(response, body);
}

const parse = (chunks) => JSON.parse(Buffer.concat(chunks).toString());

createServer({ cert: readFileSync(cert), key: readFileSync(key), keepAliveTimeout: 120_000 }, (request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    if (request.method === "PUT") {
      responses = parse(chunks);
      send(response, "{}");
    } else if (request.url !== "/batched") send(response, answer(parse(chunks)));
    else if (batch.push([response, chunks]) === 1) setImmediate(answerBatch);
  });
}).listen(Number(port), "127.0.0.1", () => console.log("listening"));
