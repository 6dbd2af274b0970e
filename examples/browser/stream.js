// One stream of an exported Acclimate model. It knows nothing of the page.
import { InferenceSession, Tensor } from "onnxruntime-web/wasm";

const FORMAT = 1;

/** From the address of the ONNX file, whose JSON lies beside it. */
export async function load(url) {
  const [graph, json] = await Promise.all([download(url), download(`${url}.json`)]);
  const about = JSON.parse(new TextDecoder().decode(json));
  if (about.acclimate_format !== FORMAT) {
    throw new Error(`${url} has format ${about.acclimate_format}, and this code reads ${FORMAT}`);
  }
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", graph));
  if (Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("") !== about.sha256) {
    throw new Error(`${url}.json belongs to another file than ${url}; export both again`);
  }
  return { about, session: await InferenceSession.create(graph) };
}

async function download(url) {
  const reply = await fetch(url, { cache: "no-cache" });
  if (!reply.ok) throw new Error(`${url} could not be fetched (status ${reply.status})`);
  return reply.arrayBuffer();
}

/** `x` is a tensor that holds one prepared sample. An answer is in the order of `about.labels`. */
export class Stream {
  #previous = Promise.resolve();

  constructor({ about, session }) {
    Object.assign(this, { about, session });
    this.state = new Tensor(new Float32Array(about.state_size), [1, about.state_size]);
  }

  /** Answer, and change nothing. */
  peek(x) {
    return this.#step(x, { keep: false });
  }

  /** Answer, and adapt. */
  predict(x) {
    return this.#step(x, {});
  }

  async learn(x, label) {
    const place = this.about.labels.indexOf(label);
    if (!this.about.learns) throw new Error("this model does not learn from labels");
    if (place < 0) throw new Error(`${JSON.stringify(label)} is not one of the model's labels`);
    await this.#step(x, { place, adapt: 0 });
  }

  #step(x, { place = -1, adapt = 1, keep = true }) {
    const answer = this.#previous.then(async () => {
      const inputs = { state: this.state, x };
      if (this.about.learns) {
        // JavaScript's runtime wants every input, the optional ones too.
        inputs.label = new Tensor("int64", [place]);
        inputs.adapt = new Tensor("float32", [adapt]);
      }
      const outputs = await this.session.run(inputs);
      if (!Object.values(outputs).every(({ data }) => data.every(Number.isFinite))) {
        throw new Error("unusable sample");
      }
      if (keep) this.state = outputs.new_state;
      return Array.from(outputs.probabilities.data);
    });
    this.#previous = answer.catch(() => {}); // calls take turns, since each needs the last state
    return answer;
  }
}
