import { Tensor } from "onnxruntime-web/wasm";
import { Pad } from "./pad.js";
import { Stream, load } from "./stream.js";

const SHOWN_LABELS = 3;
const $ = (selector) => document.querySelector(selector);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

const model = await load("model.onnx");
const { labels, learns, preprocessor } = model.about;
const { kind, channels, height, width } = preprocessor;
if (kind !== "image") throw new Error(`this page needs a model of images, not of a ${kind}`);

const stranger = new Stream(model); // it only peeks, so it never adapts
let stream = new Stream(model);
const pad = new Pad($("#pad"), refresh);

/** The drawing as the model's `x`: 1 x C x H x W. */
function sample(picture) {
  const { data } = picture.getContext("2d").getImageData(0, 0, width, height);
  const grey = (_, k) => data[4 * (k % (height * width))];
  const pixels = Uint8Array.from({ length: channels * height * width }, grey);
  return new Tensor(pixels, [1, channels, height, width]);
}

function ranked(probabilities) {
  return probabilities.map((p, k) => ({ label: labels[k], p })).sort((a, b) => b.p - a.p);
}

function show(card, probabilities) {
  const best = ranked(probabilities).slice(0, SHOWN_LABELS);
  card.querySelector("output").textContent = best[0]?.label ?? "";
  const rows = best.flatMap(({ label, p }) => [
    make("b", { textContent: label }),
    make("progress", { value: p, ariaLabel: label }),
    make("span", { textContent: `${Math.round(100 * p)}%` }),
  ]);
  card.querySelector(".bars").replaceChildren(...rows);
}

async function refresh() {
  $("#actions").disabled = pad.empty;
  const x = !pad.empty && sample(pad.picture(width, height));
  show($("#adapted"), x ? await stream.peek(x) : []);
  show($("#unadapted"), x ? await stranger.peek(x) : []);
}

/** Add the drawing to the stream, and then its label, if the visitor gave one. */
async function keep(label) {
  const picture = pad.picture(width, height);
  const x = sample(picture);
  pad.clear();
  const [{ label: answer }] = ranked(await stream.predict(x));
  const caption = make("span", { textContent: label ?? answer });
  if (label !== undefined) {
    await stream.learn(x, label);
    caption.className = "taught";
    if (label !== answer) caption.prepend(make("s", { textContent: answer }), " ");
  }
  const item = make("li");
  item.append(picture, caption);
  $("#history").prepend(item);
  await refresh();
}

$("#labels").append(
  ...labels.map((label) => make("button", { textContent: label, onclick: () => keep(label) })),
);
$("#teach").hidden = !learns;
$("#next").onclick = () => keep();
$("#erase").onclick = () => {
  pad.clear();
  refresh();
};
$("#forget").onclick = () => {
  stream = new Stream(model);
  $("#history").replaceChildren();
  refresh();
};
$("#status").textContent = "";
$("#app").inert = false;
