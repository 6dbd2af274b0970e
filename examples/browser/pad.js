// A canvas to draw on. Set these three to match the images that the model was fitted to.
const INK = "white"; // or "black", on the opposite
const FILL = 0.8; // the share of the image that a character spans
const PEN = 0.15; // a stroke's width, as a share of the character's size

const SHOWN_PEN = 0.045; // of the canvas
const FINER = 8; // strokes are drawn larger and scaled down, for smooth edges

export class Pad {
  #strokes = [];

  constructor(canvas, onStroke) {
    this.canvas = canvas;
    const extend = ({ offsetX, offsetY }) => {
      const scale = canvas.width / canvas.clientWidth;
      this.#strokes.at(-1)?.push([offsetX * scale, offsetY * scale]);
      this.#show();
    };
    canvas.onpointerdown = (event) => {
      if (!event.isPrimary || event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.#strokes.push([]);
      extend(event);
    };
    canvas.onpointermove = (event) => {
      if (event.isPrimary && canvas.hasPointerCapture(event.pointerId)) extend(event);
    };
    canvas.onlostpointercapture = onStroke;
  }

  get empty() {
    return this.#strokes.length === 0;
  }

  clear() {
    this.#strokes = [];
    this.#show();
  }

  /** The drawing alone, centred on a new canvas of that size. */
  picture(width, height) {
    const [xs, ys] = [0, 1].map((axis) => this.#strokes.flat().map((point) => point[axis]));
    const [left, right] = [Math.min(...xs), Math.max(...xs)];
    const [top, bottom] = [Math.min(...ys), Math.max(...ys)];
    const size = Math.max(right - left, bottom - top, 1) / (1 - PEN);

    const large = blank(FINER * width, FINER * height);
    large.fillStyle = INK === "white" ? "black" : "white";
    large.fillRect(0, 0, large.canvas.width, large.canvas.height);
    const zoom = (FINER * FILL * Math.min(width, height)) / size;
    large.translate(large.canvas.width / 2, large.canvas.height / 2);
    large.scale(zoom, zoom);
    large.translate(-(left + right) / 2, -(top + bottom) / 2);
    this.#trace(large, INK, PEN * size);

    const small = blank(width, height);
    small.imageSmoothingQuality = "high";
    small.drawImage(large.canvas, 0, 0, width, height);
    return small.canvas;
  }

  #show() {
    const context = this.canvas.getContext("2d");
    context.clearRect(0, 0, this.canvas.width, this.canvas.height);
    this.#trace(context, getComputedStyle(this.canvas).color, SHOWN_PEN * this.canvas.width);
  }

  #trace(context, strokeStyle, lineWidth) {
    Object.assign(context, { strokeStyle, lineWidth, lineCap: "round", lineJoin: "round" });
    context.beginPath();
    for (const stroke of this.#strokes) {
      context.moveTo(stroke[0][0] - 0.01, stroke[0][1]); // so that a tap leaves a dot
      for (const point of stroke) context.lineTo(...point);
    }
    context.stroke();
  }
}

function blank(width, height) {
  return Object.assign(document.createElement("canvas"), { width, height }).getContext("2d");
}
