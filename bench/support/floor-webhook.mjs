// The floor: a webhook that reads each AdmissionReview and judges nothing. Arguments: port, certificate file, key file.
// A PUT teaches it the response for each Pod, so that it denies and patches just as Keelson does.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";

const [port, cert, key] = process.argv.slice(2);
let responses = {};

function answer({ request: { uid, object } }) {
  const response = { ...responses[object.metadata.labels.app], uid };
  return JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response });
}

createServer({ cert: readFileSync(cert), key: readFileSync(key), keepAliveTimeout: 120_000 }, (request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    const given = JSON.parse(Buffer.concat(chunks).toString());
    if (request.method === "PUT") responses = given;
    const body = request.method === "PUT" ? "{}" : answer(given);
    response
      .writeHead(200, { "content-type": "application/json", "content-length": Buffer.byteLength(body) })
      .end(body);
  });
}).listen(Number(port), "127.0.0.1", () => console.log("listening"));
