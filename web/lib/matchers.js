// Reads labels as people type them: with any quotes or none, and with spaces or commas between them.

/**
 * @typedef {object} Matcher
 * @property {string} name
 * @property {string} operator
 * @property {string} value Without its quotes.
 * @property {string} [quote] Its quotation mark, if the value has backslashes that the server is to read as escapes.
 */

const NAME = String.raw`[\p{L}\p{N}_.-]+`;
const OPERATOR = "=~|!~|!=|=";
const STRING = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`;
/** A phone's keyboard curls the quotes that are typed on it. */
const RAW_STRING = "`[^`]*`|“[^”]*”|‘[^’]*’";
const NEXT_MATCHER = String.raw`[\s,]+${NAME}\s*(?:${OPERATOR})|[\s,]*$`;

/** A phrase in quotes is passed over, so that no label is found inside it. @param {string} end What follows a value with no quotes. */
function pattern(end) {
  const value = `(?<string>${STRING})|(?<raw>${RAW_STRING})|(?<bare>.*?)(?=${end})`;
  const matcher = String.raw`(?<=^|[\s,])(?<name>${NAME})\s*(?<operator>${OPERATOR})\s*(?:${value})[\s,]*`;
  return new RegExp(`"[^"]*"|${matcher}`, "gsu");
}

const WITH_SPACES = pattern(NEXT_MATCHER);
const WITHOUT_SPACES = pattern(String.raw`,?\s|${NEXT_MATCHER}`);

/**
 * Splits text into its matchers and its other words.
 * @param {string} text @param {{valuesHaveSpaces: boolean}} options Otherwise a space ends a value that has no quotes.
 */
export function readMatchers(text, { valuesHaveSpaces }) {
  /** @type {Matcher[]} */
  const matchers = [];
  const words = text.replace(valuesHaveSpaces ? WITH_SPACES : WITHOUT_SPACES, (found, ...details) => {
    const { name, operator, string, raw, bare } = details.at(-1);
    if (!name) return found;
    const quote = string?.includes("\\") ? string[0] : undefined;
    matchers.push({ name, operator, value: bare ?? (string ?? raw).slice(1, -1), quote });
    return "";
  });
  return { matchers, words: words.trim() };
}

/** @param {Matcher[]} matchers */
export function writeSelector(matchers) {
  /** @param {Matcher} matcher */
  const write = ({ name, operator, value, quote }) =>
    name + operator + (quote ? quote + value + quote : JSON.stringify(value));
  return `{${matchers.map(write).join(",")}}`;
}

/** Puts in the quotes that a selector lacks. Text that is no list of matchers is left for the server to judge. @param {string} selector */
export function withQuotes(selector) {
  const [, inner = ""] = /^\{(.*)\}$/s.exec(selector) ?? [];
  const { matchers, words } = readMatchers(inner, { valuesHaveSpaces: true });
  return matchers.length > 0 && !words ? writeSelector(matchers) : selector;
}

/** The id in the pasted URL of a session. @param {string} text */
export const idInUrl = (text) => /\/sessions\/([0-9a-f-]{36})(?:[?#]|$)/i.exec(text)?.[1];
