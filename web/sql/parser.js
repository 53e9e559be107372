// Reads the JSON of an answer while it arrives. `JSON.parse` would need all of it, and would round 64-bit integers.

/** @typedef {{name: string, type: string}} Field */
/** Text is itself. A number, a list or a map is its JSON, digit for digit. @typedef {string | null} Cell */

/** How many brackets are open within the answer, within its `columns` or `items`, and within one row. */
const [IN_ANSWER, IN_LIST, IN_ROW] = [1, 2, 3];

/** @param {string} json @returns {Cell} */
const cellOf = (json) => (json === "null" || json.startsWith('"') ? JSON.parse(json) : json);

export class AnswerParser {
  /** @type {Field[] | null} */
  fields = null;
  /** @type {Cell[][]} */
  rows = [];
  isComplete = false;
  /** @type {Cell[]} */
  #row = [];
  /** What earlier pieces held of the value that is being read, or null between values. @type {string | null} */
  #value = null;
  #depth = 0;
  #isInString = false;
  #isEscaped = false;

  /** @param {string} piece */
  add(piece) {
    let start = 0;
    for (let at = 0; at < piece.length; at++) {
      const sign = piece[at];
      if (this.#skipsString(sign)) continue;
      if (this.#depth === (this.fields ? IN_ROW : IN_ANSWER)) {
        if (sign === ":") [this.#value, start] = ["", at + 1];
        else if (sign === "," || sign === "}") this.#endValue(piece.slice(start, at));
      }
      if (sign === "{" || sign === "[") this.#depth++;
      else if (sign === "}" || sign === "]") this.#close();
    }
    if (this.#value !== null) this.#value += piece.slice(start);
  }

  /** @param {string} sign */
  #skipsString(sign) {
    if (this.#isEscaped) this.#isEscaped = false;
    else if (sign === '"') this.#isInString = !this.#isInString;
    else if (this.#isInString) this.#isEscaped = sign === "\\";
    else return false;
    return true;
  }

  /** @param {string} rest */
  #endValue(rest) {
    if (this.#value === null) return;
    const json = (this.#value + rest).trim();
    this.#value = null;
    if (this.fields) this.#row.push(cellOf(json));
    else this.fields = JSON.parse(json);
  }

  #close() {
    this.#depth--;
    if (this.#depth === IN_LIST && this.fields) this.rows.push(this.#row.splice(0));
    this.isComplete = this.#depth === 0;
  }
}
