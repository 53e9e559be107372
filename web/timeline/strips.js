// Paints thousands of bars quickly. Without a GPU each filled rectangle costs about a microsecond, so a row's bars are
// instead written into a strip that is one pixel high, and the strip is stretched to the row's height.

const canvas = new OffscreenCanvas(1, 1);
const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d", { willReadFrequently: true }));
/** @type {Map<string, number>} */
const PIXELS = new Map();

/** A CSS colour as a little-endian pixel without its alpha. @param {string} color */
export function pixelOf(color) {
  let pixel = PIXELS.get(color);
  if (pixel === undefined) {
    pen.fillStyle = color;
    pen.fillRect(0, 0, 1, 1);
    const [red, green, blue] = pen.getImageData(0, 0, 1, 1).data;
    PIXELS.set(color, (pixel = red | (green << 8) | (blue << 16)));
  }
  return pixel;
}

/** @param {number} pixel @param {number} opacity From 0 to 1. */
export const withOpacity = (pixel, opacity) => pixel | ((opacity * 255) << 24);

export class Strips {
  #image = new ImageData(1, 1);
  #pixels = new Int32Array(1);
  /** Where each strip goes. @type {{y: number, height: number}[]} */
  #boxes = [];

  /** Starts a frame. @param {number} width In device pixels. @param {number} most How many strips it may have. */
  clear(width, most) {
    if (this.#image.width !== width || this.#image.height < most) {
      this.#image = new ImageData(width, most);
      this.#pixels = new Int32Array(this.#image.data.buffer);
    }
    this.#pixels.fill(0);
    this.#boxes = [];
  }

  /** Adds a strip, and gives its device pixels. @param {number} y @param {number} height */
  add(y, height) {
    const { width } = this.#image;
    const end = this.#boxes.push({ y, height }) * width;
    return this.#pixels.subarray(end - width, end);
  }

  /** @param {CanvasRenderingContext2D} target */
  paint(target) {
    const { width, height } = this.#image;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    pen.putImageData(this.#image, 0, 0);
    target.imageSmoothingEnabled = false;
    this.#boxes.forEach((box, index) => {
      target.drawImage(canvas, 0, index, width, 1, 0, box.y, width / devicePixelRatio, box.height);
    });
  }
}
